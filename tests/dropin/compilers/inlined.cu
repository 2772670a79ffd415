// `stray` faults in an inlined function of each file. The comments mark the lines that its report must name.
#include "inlined.h"

__device__ __forceinline__ int twice(const int *values) {
    return 2 * third(values);  // twice
}

extern "C" __global__ void other(int *values) {
    values[threadIdx.x] = twice(values);
}

extern "C" __global__ void stray(int *values, const int *nowhere) {
    values[0] = 1;
    __syncthreads();
    values[1] = twice(nowhere);  // stray
}
