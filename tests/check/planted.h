// Each case has a bug if the variable PLANTED is set, and is its corrected twin if not. A comment `reported: CHECK`
// marks the line that the finding must name.
#include "check.h"

inline bool planted() { return getenv("PLANTED"); }

#define KERNEL template <bool BUG> __global__ void
#define TWIN(kernel) (planted() ? kernel<true> : kernel<false>)
#define RUN(kernel, grid, block, ...) (TWIN(kernel)<<<grid, block>>>(__VA_ARGS__), cudaDeviceSynchronize())
#define T threadIdx.x
#define B blockIdx.x

template <class E = u32> E *unwritten(size_t count) {
    E *buffer;
    OK(cudaMalloc(&buffer, count * sizeof(E)));
    return buffer;
}

template <class E = u32> E *cleared(size_t count) {
    E *buffer = unwritten<E>(count);
    OK(cudaMemset(buffer, 0, count * sizeof(E)));
    return buffer;
}
