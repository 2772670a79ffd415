// Sums that nobody has zeroed, NaNs, and the device's heap.
#include <cuda_fp16.h>
#include <mma.h>

#include "planted.h"

namespace wmma = nvcuda::wmma;

KERNEL thread_sums(float *out, u32 n) {
    float sums[4];
    for (u32 i = 0; i < (BUG ? n / 4 : 4); i++) sums[i] = 0;
    for (u32 i = 0; i < n; i++) sums[i % 4] += i;
    out[T] = sums[T % 4];  // reported: uninitialised
}
CASE(sum_in_a_thread) { RUN(thread_sums, 1, 32, cleared<float>(32), 8); }

KERNEL histogram(u32 *out) {
    __shared__ u32 bins[32];
    if (!BUG) bins[T] = 0;
    __syncthreads();
    atomicAdd(&bins[T / 2], 1);
    __syncthreads();
    if (T < 16) out[T] = bins[T];  // reported: uninitialised
}
CASE(atomic_sum_in_shared_memory) { RUN(histogram, 1, 32, cleared(32)); }

KERNEL block_total(float *total) {
    __shared__ float partial[32];
    if (T < 32 - BUG) partial[T] = T;
    __syncthreads();
    atomicAdd(total, partial[T]);  // reported: uninitialised
}
CASE(unwritten_term_of_a_global_sum) { RUN(block_total, 1, 32, cleared<float>(1)); }

KERNEL tile_product(float *out, const half *factor) {
    __shared__ float sums[256];
    for (u32 i = T; i < 256 && !BUG; i += 32) sums[i] = 0;
    __syncthreads();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    wmma::load_matrix_sync(a, factor, 16);
    wmma::load_matrix_sync(b, factor, 16);
    wmma::load_matrix_sync(c, sums, 16, wmma::mem_row_major);
    wmma::mma_sync(c, a, b, c);
    wmma::store_matrix_sync(out, c, 16, wmma::mem_row_major);  // reported: uninitialised
}
CASE(accumulator_of_tensor_cores) { RUN(tile_product, 1, 32, cleared<float>(256), cleared<half>(256)); }

// A row that is masked throughout makes a NaN, which is no bug if a select removes it.
KERNEL softmax(half *out, const float *scores) {
    __shared__ float weights[32];
    float score = scores[T] - INFINITY, highest = __shfl_xor_sync(ALL_LANES, score, 1);
    float shifted = score - highest;  // reported: nan
    weights[T] = __expf(shifted);
    __syncthreads();
    float weight = weights[31 - T];
    out[T] = __float2half(BUG || highest > -INFINITY ? 2 * weight : 0);
}
CASE(softmax_of_a_masked_row) { RUN(softmax, 1, 32, cleared<half>(32), cleared<float>(32)); }

KERNEL normalise(double *out, const double *in) {
    double length = in[T];
    out[T] = fmax(length / length, 0.0) + in[T] / (BUG ? length : 1);  // reported: nan
}
CASE(zero_over_zero) { RUN(normalise, 1, 32, cleared<double>(32), cleared<double>(32)); }

// A NaN that comes with the input has not been made here.
KERNEL root(float *out, const float *in) {
    out[T] = in[T] + sqrtf(in[32] - BUG);  // reported: nan
}
CASE(root_of_a_negative_number) {
    float *in = cleared<float>(33);
    OK(cudaMemset(in, 0xff, 64));
    RUN(root, 1, 32, cleared<float>(32), in);
}

KERNEL overflowing(float *out, half factor) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    wmma::fill_fragment(a, factor);
    wmma::fill_fragment(b, half(BUG ? 0.0f : 1.0f));
    wmma::fill_fragment(c, 0);
    wmma::mma_sync(c, a, b, c);  // reported: nan
    wmma::store_matrix_sync(out, c, 16, wmma::mem_row_major);
}
CASE(infinity_times_zero_on_tensor_cores) { RUN(overflowing, 1, 32, cleared<float>(256), half(1e6f)); }

KERNEL neighbours() {
    volatile u32 *first = (u32 *)malloc(16), *second = (u32 *)malloc(16);
    *second = 1;
    first[3 + BUG] = 2;  // reported: out-of-bounds
}
CASE(overrun_into_the_next_piece_of_the_heap) { RUN(neighbours, 1, 1); }

KERNEL reused() {
    volatile u32 *old = (u32 *)malloc(16);
    free((void *)old);
    volatile u32 *fresh = (u32 *)malloc(16);
    *(BUG ? old : fresh) = 1;  // reported: use-after-free
}
CASE(freed_piece_of_the_heap_is_not_reused) { RUN(reused, 1, 1); }
