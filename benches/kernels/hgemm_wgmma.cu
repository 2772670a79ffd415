// A product of halves by Hopper's `wgmma`: a warpgroup makes 64x64 results from swizzled tiles in shared memory.

// Rows have 128 bytes and the swizzle of that size, and each eight of them take 1,024 bytes.
__device__ unsigned long descriptor(const short *start) {
    return __cvta_generic_to_shared(start) >> 4 | 64ul << 16 | 64ul << 32 | 1ul << 62;
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)

extern "C" __global__ void hgemm_wgmma(int n, const short *a, const short *b, float *c) {
    __shared__ alignas(1024) short as[64][64];
    __shared__ alignas(1024) short bs[64][64];
    int top = blockIdx.y * 64, left = blockIdx.x * 64, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    float sums[32] = {};
    for (int start = 0; start < n; start += 64) {
        for (int i = 0; i < 4; i++) {
            int y = threadIdx.x / 8 + 16 * i, x = threadIdx.x % 8 * 8, swizzled = x ^ y % 8 * 8;
            *(int4 *)&as[y][swizzled] = *(const int4 *)&a[(top + y) * n + start + x];
            *(int4 *)&bs[y][swizzled] = *(const int4 *)&b[(start + y) * n + left + x];
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        asm volatile("wgmma.fence.sync.aligned;" : SUMS :: "memory");
#pragma unroll
        for (int k = 0; k < 64; k += 16) {
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
                         " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
                         " %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 1;"
                         : SUMS : "l"(descriptor(&as[0][k])), "l"(descriptor(bs[k])));
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : SUMS :: "memory");
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 32; i += 2) {
        int row = top + 16 * warp + lane / 4 + i / 2 % 2 * 8, column = left + i / 4 * 8 + lane % 4 * 2;
        *(float2 *)&c[row * n + column] = {sums[i], sums[i + 1]};
    }
}
