// One small launch with each thing that a capture can hold.
__device__ int total;
__constant__ int scale = 3;
__device__ int twice(int value) { return 2 * value; }
__device__ int (*pointer)(int) = twice;

__global__ void all(int *managed, int *registered, cudaTextureObject_t texture) {
    managed[threadIdx.x] = pointer(tex2D<int>(texture, threadIdx.x, 0)) * scale + *registered;
    atomicAdd(&total, 1);
}

int main() {
    alignas(4096) static int registered[4];
    int *managed;
    cudaMallocManaged(&managed, 128);
    cudaHostRegister(registered, sizeof registered, 0);
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaMallocArray(&resource.res.array.array, &format, 4, 4);
    cudaTextureDesc sampler = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    all<<<2, 32>>>(managed, registered, texture);
    return cudaDeviceSynchronize();
}
