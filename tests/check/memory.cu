#include "planted.h"

KERNEL fill(u32 *out, u32 n) {
    if (BUG ? T <= n : T < n) out[T] = 1;  // reported: out-of-bounds
}
CASE(write_past_the_end) { RUN(fill, 1, 128, cleared(64), 64); }

KERNEL left(u32 *out, const u32 *in) {
    out[T] = BUG || T > 0 ? in[(int)T - 1] : 0;  // reported: out-of-bounds
}
CASE(read_before_the_start) { RUN(left, 1, 32, cleared(32), cleared(32)); }

KERNEL bytes(u8 *out) {
    if (T < 13 + BUG) out[T] = 1;  // reported: out-of-bounds
}
CASE(one_byte_too_many) { RUN(bytes, 1, 32, cleared<u8>(13)); }

KERNEL quads(uint4 *out) {
    if (T < 2 + BUG) out[T] = make_uint4(1, 2, 3, 4);  // reported: out-of-bounds
}
CASE(vector_over_the_end) { RUN(quads, 1, 32, (uint4 *)cleared(10)); }

KERNEL bins(u32 *counts) {
    atomicAdd(&counts[T % (16 + BUG)], 1);  // reported: out-of-bounds
}
CASE(atomic_past_the_end) { RUN(bins, 1, 32, cleared(16)); }

KERNEL two_arrays(u32 *out, u32 n) {
    __shared__ u32 first[32], second[32];
    first[T] = second[T] = T;
    __syncthreads();
    out[T] = first[BUG ? T + n : (T + n) % 32] + second[31 - T];  // reported: out-of-bounds
}
CASE(into_the_next_shared_array) { RUN(two_arrays, 1, 32, cleared(32), 1); }

KERNEL dynamic(u32 *out) {
    extern __shared__ u32 tile[];
    tile[T + BUG] = T;  // reported: out-of-bounds
    __syncthreads();
    out[T] = tile[31 - T];
}
CASE(dynamic_shared_too_small) { TWIN(dynamic)<<<1, 32, 128>>>(cleared(32)); }

KERNEL stack(u32 *out, u32 n) {
    u32 values[8];
    for (u32 i = 0; i < 8; i++) values[i] = out[T] + i;
    out[T] = values[T % (n + BUG)];  // reported: out-of-bounds
}
CASE(local_array) { RUN(stack, 1, 32, cleared(32), 8); }

__constant__ u32 table[64], after_table[64];
KERNEL look_up(u32 *out) {
    out[T] = table[T + BUG] + after_table[T];  // reported: out-of-bounds
}
CASE(constant_array) { RUN(look_up, 1, 64, cleared(64)); }

__device__ u32 totals[64];
KERNEL variable(u32 step) {
    totals[T * step + BUG] = T;  // reported: out-of-bounds
}
CASE(device_variable) { RUN(variable, 1, 64, 1); }

KERNEL through(u32 *out) {
    out[T] = 1;  // reported: out-of-bounds
}
CASE(host_pointer) { RUN(through, 1, 32, planted() ? new u32[32] : cleared(32)); }

KERNEL piece(u32 **out, u32 n) {
    u32 *values = *out = (u32 *)malloc(4 * n);
    values[n - 1 + BUG] = 1;  // reported: out-of-bounds
}
CASE(heap_piece) { RUN(piece, 1, 1, cleared<u32 *>(1), 3); }

KERNEL stale(u32 *out) {
    out[T] = 1;  // reported: use-after-free
}
CASE(freed_and_allocated_again) {
    u32 *old = cleared(32);
    cudaFree(old);
    u32 *fresh = cleared(32);
    RUN(stale, 1, 32, planted() ? old : fresh);
}

KERNEL late(u32 *out) {
    out[T] = 2;  // reported: use-after-free
}
CASE(freed_in_stream_order) {
    u32 *buffer;
    cudaMallocAsync(&buffer, 128, 0);
    if (planted()) cudaFreeAsync(buffer, 0);
    RUN(late, 1, 32, buffer);
}

__global__ void allocate(u32 **out) { **out = *(*out = (u32 *)malloc(16)) = 1; }
KERNEL dangling(u32 **piece, u32 *out) {
    if (BUG) free(*piece);
    *out = **piece;  // reported: use-after-free
}
CASE(freed_by_a_kernel) {
    u32 **piece = cleared<u32 *>(1);
    allocate<<<1, 1>>>(piece);
    RUN(dangling, 1, 1, piece, cleared(1));
}

KERNEL skewed(u8 *out, u32 skew) {
    *(u32 *)(out + 4 * T + BUG * skew) = 1;  // reported: misaligned
}
CASE(misaligned_word) { RUN(skewed, 1, 32, cleared<u8>(256), 2); }

KERNEL skewed_quad(u32 *out, u32 skew) {
    __shared__ uint4 tile[33];
    tile[T] = make_uint4(T, 1, 2, 3);
    __syncthreads();
    ((uint4 *)out)[T] = *(uint4 *)((u32 *)&tile[31 - T] + BUG * skew);  // reported: misaligned
}
CASE(misaligned_shared_vector) { RUN(skewed_quad, 1, 32, cleared(128), 1); }

__global__ void nothing() {}
void free_twice(u32 *buffer) {
    cudaFree(buffer);
    if (planted()) cudaFree(buffer);  // reported: bad-free
    nothing<<<1, 1>>>();
}
CASE(double_free) { free_twice(cleared(4)); }

void free_inside(u32 *buffer) {
    cudaFree(buffer + planted());  // reported: bad-free
    nothing<<<1, 1>>>();
}
CASE(free_of_the_middle) { free_inside(cleared(4)); }

KERNEL release(u32 **piece) {
    if (T == 0 || BUG) free(*piece);  // reported: bad-free
}
CASE(every_thread_frees) {
    u32 **piece = cleared<u32 *>(1);
    allocate<<<1, 1>>>(piece);
    RUN(release, 1, 2, piece);
}

void forget() {
    void *buffer;
    cudaMalloc(&buffer, 100);  // reported: leak
    nothing<<<1, 1>>>();
    if (!planted()) cudaFree(buffer);
}
CASE(host_leak) { forget(); }

KERNEL hoard() {
    void *volatile piece = malloc(24);  // reported: leak
    if (!BUG) free(piece);
}
CASE(heap_leak) { RUN(hoard, 1, 4); }

KERNEL accumulate(u32 *out) {
    out[T] += T;  // reported: uninitialised
}
CASE(sum_into_fresh_memory) { RUN(accumulate, 1, 32, planted() ? unwritten(32) : cleared(32)); }

KERNEL count(u32 *total) {
    atomicAdd(total, 1);  // reported: uninitialised
}
CASE(counter_never_cleared) { RUN(count, 2, 32, planted() ? unwritten(1) : cleared(1)); }

KERNEL twice(u32 *out, const u32 *in) {
    out[T] = 3 * in[T];  // reported: uninitialised
}
CASE(count_taken_for_bytes_then_copied) {
    u32 *first = unwritten(33), *second = unwritten(32);
    cudaMemset(first, 0, planted() ? 33 : 132);
    cudaMemcpy(second, first + 1, 128, cudaMemcpyDeviceToDevice);
    RUN(twice, 1, 32, cleared(32), second);
}

KERNEL staged(u32 *out, const u32 *in, u32 n) {
    __shared__ u32 tile[32];
    tile[T] = in[T];
    __syncthreads();
    if (BUG || 31 - T < n) out[T] = tile[31 - T] * 5;  // reported: uninitialised
}
CASE(copied_through_shared_memory) {
    u32 *in = unwritten(32);
    cudaMemset(in, 0, 80);
    RUN(staged, 1, 32, cleared(32), in, 20);
}

KERNEL flagged(u32 *out, u32 first) {
    __shared__ u32 found;
    if (T == (BUG ? first : 0)) found = first;
    __syncthreads();
    if (found > T) out[T] = 1;  // reported: uninitialised
}
CASE(shared_flag_decides_a_branch) { RUN(flagged, 1, 32, cleared(32), 40); }

KERNEL permuted(u32 *out, const u32 *in) {
    __shared__ u32 order[32];
    if (T < 32 - BUG) order[T] = T;
    __syncthreads();
    out[T] = in[order[31 - T] % 32];  // reported: uninitialised
}
CASE(shared_index_decides_an_address) { RUN(permuted, 1, 32, cleared(32), cleared(32)); }

KERNEL partly(u32 *out, u32 n) {
    u32 values[16];
    for (u32 i = 0; i < n - BUG; i++) values[i] = i;
    if (values[T % n] == 3) out[T] = 1;  // reported: uninitialised
}
CASE(local_element_decides_a_branch) { RUN(partly, 1, 32, cleared(32), 9); }

struct __align__(8) Padded {
    u8 tag;
    u32 value;
};
__global__ void make(Padded *out) { out[T].tag = 1, out[T].value = T; }
KERNEL use(Padded *out, const Padded *in) {
    Padded item = in[T];
    item.value += BUG ? *(const u32 *)&in[T] : item.tag;  // reported: uninitialised
    out[T] = item;
}
CASE(padding_may_be_copied_but_not_used) {
    Padded *items = unwritten<Padded>(32);
    make<<<1, 32>>>(items);
    RUN(use, 1, 32, unwritten<Padded>(32), items);
}

KERNEL low_byte(u32 *out) {
    u32 sum;
    asm volatile("{ .reg .b32 unset; shl.b32 unset, unset, 8; add.s32 %0, unset, %1; }"
                 : "=r"(sum) : "r"(T));
    out[sum & (BUG ? 0x1ff : 0xff)] = 1;  // reported: uninitialised
}
CASE(a_sum_is_defined_below_its_undefined_bits) { RUN(low_byte, 1, 32, cleared(512)); }

__device__ __noinline__ u32 pass_on(u32 value) { return __shfl_xor_sync(ALL_LANES, value, 1); }
KERNEL far(u32 *out, const u32 *in) {
    u32 value = pass_on(in[T]);
    if (BUG || T % 2) out[T] = value + 7;  // reported: uninitialised
}
__global__ void evens(u32 *out) { out[2 * T] = T; }
CASE(through_a_call_and_a_shuffle) {
    u32 *in = unwritten(32);
    evens<<<1, 16>>>(in);
    RUN(far, 1, 32, cleared(32), in);
}

u32 read_result(const u32 *result) {
    return *(volatile const u32 *)result;  // reported: host-access
}
CASE(the_copy_back_is_forgotten) {
    u32 *device = cleared(1), copy;
    launch(1, 1, [=] __device__(u32, u32) { *device = 7; });
    OK(cudaMemcpy(&copy, device, 4, cudaMemcpyDeviceToHost));
    EXPECT_EQ(read_result(planted() ? device : &copy), 7);
}

void clear_result(u32 *result) {
    *(volatile u32 *)result = 0;  // reported: use-after-free
}
CASE(the_host_writes_freed_managed_memory) {
    u32 *managed = zeros<u32>(1);
    launch(1, 1, [=] __device__(u32, u32) { *managed = 7; });
    if (planted()) OK(cudaFree(managed));
    clear_result(managed);
}
