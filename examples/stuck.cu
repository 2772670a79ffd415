// ptxrun: --block 96 --arg buf:s32:1
__global__ void stuck(volatile int *flag) {
    if (threadIdx.x < 32)
        while (*flag == 0) {}
    __syncthreads();
    *flag = 1;
}
