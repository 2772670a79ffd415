// Calls that have one name in CUDA 12 and 13, and other arguments.
#include <cstdio>

__global__ void nothing() {}

int main() {
    cudaDeviceProp device;
    void *memory;
    int advised = -7;
    if (cudaGetDeviceProperties(&device, 0) || device.multiProcessorCount < 16 || cudaMallocManaged(&memory, 4096)) return 1;
#if CUDART_VERSION < 13000
    int host = cudaCpuDeviceId;
#else
    cudaMemLocation host = {cudaMemLocationTypeHost};
#endif
    if (cudaMemAdvise(memory, 4096, cudaMemAdviseSetPreferredLocation, host)) return 2;
    cudaMemRangeGetAttribute(&advised, 4, cudaMemRangeAttributePreferredLocation, memory, 4096);
    nothing<<<1, 1>>>();
    if (advised != cudaCpuDeviceId || cudaDeviceSynchronize()) return 3;
    puts("passed");
}
