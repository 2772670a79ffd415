#include <cuda.h>
#include <cuda/barrier>

#include <cstring>

enum Small : unsigned char { Little = 1, Big = 200 };

__device__ __noinline__ int size(int n) { return n; }
__device__ __forceinline__ void fill(float *row, int n) {
    for (int i = 0; i < size(n); i++)
        row[i] = 10 * threadIdx.x + i;
}

__global__ void stage(const __grid_constant__ CUtensorMap map, float *out, float zero) {
    __shared__ float tile[2][3];
    __shared__ uint64_t full;
    Small small = Big;
    fill(tile[size(threadIdx.x)], 3);
    if (threadIdx.x == 0) cuda::ptx::mbarrier_init(&full, 3);
    __syncthreads();
    cuda::ptx::mbarrier_arrive(&full);
    float sum = small;
    for (int i = 0; i < 3; i++)
        sum += tile[threadIdx.x][i];
    out[threadIdx.x] = sum + tile[threadIdx.x][0] / zero;
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// The barrier waits for one arrival more than the block has threads.
__global__ void hang(volatile int *flag) {
    __shared__ uint64_t full;
    if (threadIdx.x == 0) cuda::ptx::mbarrier_init(&full, blockDim.x + 1);
    __syncthreads();
    while (flag && *flag == 0) {}
    cuda::ptx::mbarrier_arrive(&full);
    while (!cuda::ptx::mbarrier_try_wait_parity(&full, 0)) {}
}

int main(int, char **words) {
    float *out;
    cudaMalloc(&out, 1024);
    cudaMemset(out, 0, 1024);
    CUtensorMap map;
    cuuint64_t sizes[] = {64, 4}, strides[] = {256};
    cuuint32_t box[] = {strcmp(words[1], "wide") ? 32u : 64u, 2}, steps[] = {1, 1};
    if (cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, out, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                               CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        return 1;
    if (!strcmp(words[1], "stage")) stage<<<1, 2>>>(map, out, 0);
    else hang<<<1, 64>>>(strcmp(words[1], "spin") ? nullptr : (int *)out);
    return cudaDeviceSynchronize() != cudaSuccess;
}
