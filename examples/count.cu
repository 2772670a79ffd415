// Counts the values above a threshold, with one atomic for each warp. It has a bug: see docs/tutorial.md.
#include <cstdio>

__global__ void count_above(const int* values, int n, int threshold, int* count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && values[i] > threshold) {
        unsigned voters = __activemask();
        if (threadIdx.x % 32 == 0)
            atomicAdd(count, __popc(voters));
    }
}

int main() {
    const int n = 90, threshold = 40;
    int *values, *count, expected = 0;
    cudaMallocManaged(&values, n * sizeof(int));
    cudaMallocManaged(&count, sizeof(int));
    *count = 0;
    for (int i = 0; i < n; i++) {
        values[i] = (70 + 5 * i) % 100;
        expected += values[i] > threshold;
    }
    count_above<<<1, 96>>>(values, n, threshold, count);
    cudaDeviceSynchronize();
    printf("counted %d, expected %d\n", *count, expected);
    return *count != expected;
}
