// Kernels that never end, or not in a lifetime. `word` holds 0.
#include <cstdio>

__global__ void counts(unsigned *word) {
    unsigned x = threadIdx.x * 2;
    while (x != *word + 1) x = x * 3 + 2;
    *word = x;
}

__global__ void one_lane_counts(unsigned *word) {
    for (unsigned x = threadIdx.x * 2; blockIdx.x == 3 && threadIdx.x == 37 && x != word[0] + 1; x = x * 3 + 2) word[1 + x % 2] = x;
}

__global__ void meets_for_ever(unsigned *word) {
    for (unsigned end = *word + 1, x = 0; x != end; x += 2) __syncthreads();
}

__global__ void polls(volatile unsigned *word) {
    // The first warp waits for a store that lies behind the barrier.
    while (threadIdx.x < 32 && *word == 0) {}
    __syncthreads();
    *word = 1;
}

__device__ unsigned tree(unsigned n) { return n < 3 ? n : tree(n - 1) * 3 ^ tree(n - 2) * 5 ^ tree(n - 3) << 1 | 1; }
__global__ void recurses(unsigned *word) { *word = tree(*word + 200); }

__global__ void returns(unsigned *word) { atomicAdd(word, 1); }

__global__ void prints(unsigned *word) {
    while (*word == 0) printf("again\n");
}

int main() {
    unsigned *word;
    cudaMalloc(&word, 4);
    cudaMemset(word, 0, 4);
    polls<<<1, 64>>>(word);
    printf("%s, then ", cudaGetErrorName(cudaDeviceSynchronize()));
    cudaDeviceReset();
    cudaMalloc(&word, 4);
    cudaMemset(word, 0, 4);
    returns<<<1, 64>>>(word);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
