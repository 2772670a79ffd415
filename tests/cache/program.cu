// Kernels that use each thing which cached code must find anew in every run: the module's variables, constants and
// functions, the host's services, and the places in a fault's report.
#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

constexpr int THREADS = 128;

__device__ int squares[THREADS];
__device__ int total;
__constant__ int offset = 7;

__global__ void fill() { squares[threadIdx.x] = threadIdx.x * threadIdx.x + offset; }

__global__ void sum() {
    __shared__ int partial[THREADS];
    partial[threadIdx.x] = squares[threadIdx.x];
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
    }
    if (threadIdx.x == 0) atomicAdd(&total, partial[0]);
}

// Given the variable's own address, converged lanes exchange its elements.
__global__ void reverse(int *to) { to[threadIdx.x] = squares[threadIdx.x ^ 31]; }

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void report(int n) {
    if (fibonacci(n) == 55) printf("passed\n");
}

__device__ __forceinline__ void store(int *address) { *address = 1; }  // The fault is on this line.

__global__ void stray(int *address) { store(address); }

int main(int count, char **arguments) {
    // The variables are placed when they are first used, and so after this.
    int *padding, *variable, result[THREADS];
    EXPECT(!cudaMalloc(&padding, count > 1 ? atoi(arguments[1]) : 4));
    for (int left = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 1; left > 0; left--) fill<<<1, THREADS>>>();
    // The range of memory that specialised code knows must not depend on how far the host runs ahead.
    EXPECT(!cudaDeviceSynchronize());
    sum<<<3, THREADS>>>();
    EXPECT(!cudaMemcpyFromSymbol(result, total, sizeof(int)));
    EXPECT(result[0] == 3 * (127 * 128 * 255 / 6 + 7 * THREADS));

    EXPECT(!cudaGetSymbolAddress((void **)&variable, squares));
    reverse<<<1, THREADS>>>(variable);
    EXPECT(!cudaMemcpyFromSymbol(result, squares, sizeof result));
    for (int i = 0; i < THREADS; i++) EXPECT(result[i] == (i ^ 31) * (i ^ 31) + 7);

    if (getenv("STRAY")) stray<<<1, 1>>>(nullptr);
    else report<<<1, 1>>>(10);
    return cudaDeviceSynchronize() != cudaSuccess;
}
