// The device's limits against CCCL's table of architectures, and its occupancy against the toolkit's calculator.
#include <cuda/devices>
#include <cuda_occupancy.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

__global__ void fill(unsigned *result, size_t bytes) {
    extern __shared__ char dynamic[];
    dynamic[bytes - 1] = 1;
    asm("mov.u32 %0, %%nwarpid;" : "=r"(*result));
}

int main() {
    cudaDeviceProp device;
    EXPECT(!cudaGetDeviceProperties(&device, 0));
    auto real = cuda::arch_traits_for(cuda::compute_capability(device.major, device.minor));
    EXPECT(device.maxThreadsPerMultiProcessor == real.max_threads_per_multiprocessor);
    EXPECT(device.maxBlocksPerMultiProcessor == real.max_blocks_per_multiprocessor);
    EXPECT(device.sharedMemPerMultiprocessor == real.max_shared_memory_per_multiprocessor);
    EXPECT(device.sharedMemPerBlock == real.max_shared_memory_per_block);
    EXPECT(device.sharedMemPerBlockOptin == real.max_shared_memory_per_block_optin);
    EXPECT(device.reservedSharedMemPerBlock == real.reserved_shared_memory_per_block);
    EXPECT(device.regsPerMultiprocessor == real.max_registers_per_multiprocessor);
    EXPECT(device.clusterLaunch == real.cluster_supported);

    int most = real.max_shared_memory_per_block_optin;
    EXPECT(cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, most + 1) == cudaErrorInvalidValue);
    EXPECT(!cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
    unsigned *warps;
    EXPECT(!cudaMallocManaged(&warps, sizeof *warps));
    fill<<<1, 1, most>>>(warps, most);
    EXPECT(!cudaDeviceSynchronize() && *warps == real.max_warps_per_multiprocessor);

    cudaFuncAttributes attributes;
    EXPECT(!cudaFuncGetAttributes(&attributes, fill));
    EXPECT(attributes.binaryVersion == 10 * device.major + device.minor && attributes.ptxVersion == 75);
    cudaOccDeviceProp for_calculator(device);
    cudaOccFuncAttributes kernel(attributes);
    cudaOccDeviceState state;
    for (int threads : {1, 33, 96, 256, 700, 1024})
        for (int shared : {0, 1, 2000, 5300, 12700, 21800, 33000, most}) {
            cudaOccResult expected;
            int blocks;
            EXPECT(!cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &for_calculator, &kernel, &state, threads, shared));
            EXPECT(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, threads, shared));
            EXPECT(blocks == expected.activeBlocksPerMultiprocessor);
        }
    puts("passed");
}
