// Prints each kernel's registers, and holds what follows from them to the toolkit's calculator.
#include <cuda_occupancy.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

// All the values are live throughout the loop.
template <int count> __device__ void rotate(float *values, int rounds) {
    if (!values) return;
    float kept[count];
#pragma unroll
    for (int i = 0; i < count; i++) kept[i] = values[i];
    while (rounds--)
#pragma unroll
        for (int i = 0; i < count; i++) kept[i] += kept[(i + 7) % count];
#pragma unroll
    for (int i = 0; i < count; i++) values[i] = kept[i];
}

extern "C" {
__global__ void hungry(float *values, int rounds) { rotate<90>(values, rounds); }
__global__ void __maxnreg__(72) capped(float *values, int rounds) { rotate<90>(values, rounds); }
__global__ void __launch_bounds__(224, 5) bounded(float *values, int rounds) { rotate<90>(values, rounds); }
}

int main() {
    cudaDeviceProp device;
    EXPECT(!cudaGetDeviceProperties(&device, 0));
    for (auto kernel : {bounded, capped, hungry}) {
        cudaFuncAttributes attributes;
        EXPECT(!cudaFuncGetAttributes(&attributes, kernel));
        printf("%d\n", attributes.numRegs);
        cudaOccDeviceProp for_calculator(device);
        cudaOccFuncAttributes described(attributes);
        cudaOccDeviceState state;
        for (int threads = 1; threads <= (kernel == bounded ? 224 : 1024); threads += 31) {
            cudaOccResult expected;
            int blocks;
            EXPECT(!cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &for_calculator, &described, &state, threads, 0));
            EXPECT(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
            EXPECT(blocks == expected.activeBlocksPerMultiprocessor);
            EXPECT((blocks > 0) == (threads <= attributes.maxThreadsPerBlock));
        }
        kernel<<<1, attributes.maxThreadsPerBlock>>>(nullptr, 0);
        EXPECT(!cudaGetLastError() && !cudaDeviceSynchronize());
        if (kernel == bounded || attributes.maxThreadsPerBlock == 1024) continue;
        kernel<<<1, attributes.maxThreadsPerBlock + 1>>>(nullptr, 0);
        EXPECT(cudaGetLastError() == cudaErrorLaunchOutOfResources);
    }
}
