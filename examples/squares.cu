// ptxrun: --block 8 --arg buf:s32:8 --print 0
__global__ void squares(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
