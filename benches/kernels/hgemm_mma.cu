// A product of halves by `ldmatrix` and `mma`: four warps make 64x64 results from padded tiles in shared memory.
__device__ unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

extern "C" __global__ void hgemm_mma(int n, const short *a, const short *b, float *c) {
    __shared__ alignas(16) short as[64][72], bs[64][72];
    int top = blockIdx.y * 64, left = blockIdx.x * 64;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, row = warp / 2 * 32, column = warp % 2 * 32;
    float sums[2][4][4] = {};
    for (int start = 0; start < n; start += 64) {
        for (int i = 0; i < 4; i++) {
            int y = threadIdx.x / 8 + 16 * i, x = threadIdx.x % 8 * 8;
            *(int4 *)&as[y][x] = *(const int4 *)&a[(top + y) * n + start + x];
            *(int4 *)&bs[y][x] = *(const int4 *)&b[(start + y) * n + left + x];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 64; k += 16) {
            unsigned lefts[2][4], rights[2][4];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                unsigned *l = lefts[i], *r = rights[i];
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(l[0]), "=r"(l[1]), "=r"(l[2]), "=r"(l[3])
                             : "r"(shared_address(&as[row + 16 * i + lane % 16][k + lane / 16 * 8])) : "memory");
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                             : "r"(shared_address(&bs[k + lane % 16][column + 16 * i + lane / 16 * 8])) : "memory");
            }
#pragma unroll
            for (int i = 0; i < 8; i++) {
                float *d = sums[i / 4][i % 4];
                unsigned *l = lefts[i / 4], *r = &rights[i % 4 / 2][i % 2 * 2];
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                             " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                             : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                             : "r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(r[0]), "r"(r[1]));
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        float *d = sums[i / 4][i % 4];
        float *to = &c[(top + row + i / 4 * 16 + lane / 4) * n + left + column + i % 4 * 8 + lane % 4 * 2];
        *(float2 *)to = {d[0], d[1]};
        *(float2 *)(to + 8 * n) = {d[2], d[3]};
    }
}
