#include <cooperative_groups.h>
#include <cuda/atomic>

#include "planted.h"

KERNEL reverse(u32 *out) {
    __shared__ u32 tile[64];
    tile[T] = T;
    if (!BUG) __syncthreads();
    out[T] = tile[63 - T];  // reported: race
}
CASE(read_after_write) { RUN(reverse, 1, 64, cleared(64)); }

// Two warps load each element, as Triton has them do, and the first stores it.
KERNEL replicated(u32 *out) {
    u32 *own = out + T % 32;
    u32 next = *own + 1;  // reported: race
    asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 32; @p st.u32 [%0], %1; }" ::"l"(own), "r"(next), "r"(threadIdx.x));
    if constexpr (BUG) out[64 + T] = next;
}
CASE(a_racing_load_is_used) { RUN(replicated, 1, 64, cleared(128)); }

KERNEL rounds(u32 *out, u32 n) {
    __shared__ u32 tile[64];
    for (u32 i = 0; i < n; i++) {
        tile[T] = i + T;  // reported: race
        __syncthreads();
        out[T] += tile[63 - T];
        if (!BUG) __syncthreads();
    }
}
CASE(write_after_read_in_a_loop) { RUN(rounds, 1, 64, cleared(64), 3); }

KERNEL last_wins(u32 *out) {
    *out = BUG ? T : 7;  // reported: race
}
CASE(lanes_store_different_values) { RUN(last_wins, 2, 64, cleared(1)); }

KERNEL by_block(u32 *out) {
    if (T == 0) out[BUG ? 0 : B] = B;  // reported: race
}
CASE(blocks_store_to_one_word) { RUN(by_block, 3, 32, cleared(3)); }

KERNEL increment(u32 *total) {
    if (T == 0) BUG ? ++*total : atomicAdd(total, 1);  // reported: race
}
CASE(lost_update) { RUN(increment, 4, 32, cleared(1)); }

KERNEL in_place(u32 *out, u32 *values) {
    u32 i = B * 32 + T;
    (BUG ? values : out)[i] = values[(i + 32) % 128] + 1;  // reported: race
}
CASE(stencil_in_place) { RUN(in_place, 4, 32, cleared(128), cleared(128)); }

KERNEL neighbours(u8 *out) {
    __shared__ u8 tile[32];
    tile[T] = T;
    out[T] = ((volatile u8 *)tile)[T ^ BUG];  // reported: race
}
CASE(bytes_of_one_word) { RUN(neighbours, 1, 32, cleared<u8>(32)); }

KERNEL lockstep(u32 *out) {
    __shared__ volatile u32 tile[64];
    tile[T] = tile[T + 32] = T;
    __syncthreads();
    for (u32 step = 16; step > 0; step /= 2) {
        u32 other = tile[T + step];  // reported: race
        if (!BUG) __syncwarp();
        tile[T] += other;
        if (!BUG) __syncwarp();
    }
    out[T] = tile[T];
}
CASE(volatile_warp_reduction) { RUN(lockstep, 1, 32, cleared(32)); }

KERNEL warp_only(u32 *out) {
    __shared__ u32 tile[64];
    tile[T] = T;
    __syncwarp();
    out[T] = tile[T ^ (BUG ? 32 : 16)];  // reported: race
}
CASE(syncwarp_orders_one_warp) { RUN(warp_only, 1, 64, cleared(64)); }

KERNEL halves(u32 *out) {
    __shared__ u32 tile[32];
    tile[T] = T;
    __syncwarp(T < 16 ? 0xffff : 0xffff0000);
    out[T] = tile[T ^ (BUG ? 16 : 8)];  // reported: race
}
CASE(syncwarp_orders_its_mask) { RUN(halves, 1, 32, cleared(32)); }

KERNEL shuffled(u32 *out) {
    __shared__ u32 tile[32];
    tile[T] = T;
    u32 other = __shfl_xor_sync(ALL_LANES, T, 1);
    if (!BUG) __syncwarp();
    out[T] = tile[other];  // reported: race
}
CASE(a_shuffle_orders_nothing) { RUN(shuffled, 1, 32, cleared(32)); }

KERNEL pairs(u32 *out) {
    __shared__ u32 tile[128];
    tile[T] = T;
    asm volatile("bar.sync %0, 64;" ::"r"(1 + T / 64) : "memory");
    out[T] = tile[T ^ (BUG ? 64 : 32)];  // reported: race
}
CASE(named_barrier_orders_its_warps) { RUN(pairs, 1, 128, cleared(128)); }

KERNEL producer(u32 *out) {
    __shared__ u32 tile[32];
    if (T < 32) {
        if (!BUG) tile[T] = T;
        asm volatile("bar.arrive 1, 64;" ::: "memory");
        if (BUG) tile[T] = T;
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[T] = tile[T - 32];  // reported: race
    }
}
CASE(write_after_arriving) { RUN(producer, 1, 64, cleared(64)); }

KERNEL clear_and_count(u32 *out) {
    __shared__ u32 counts[64];
    counts[T] = 0;
    if (!BUG) __syncthreads();
    atomicAdd(&counts[63 - T], 1);  // reported: race
    __syncthreads();
    out[T] = counts[T];
}
CASE(atomic_against_a_plain_store) { RUN(clear_and_count, 1, 64, cleared(64)); }

KERNEL scoped(u32 *total) {
    BUG ? atomicAdd_block(total, 1) : atomicAdd(total, 1);  // reported: race
}
CASE(block_scoped_atomics_across_blocks) { RUN(scoped, 2, 32, cleared(1)); }

KERNEL no_release(u32 *data, volatile u32 *flag) {
    if (B == 1) {
        data[0] = 1;
        if (!BUG) __threadfence();
        *flag = 1;
    } else {
        while (*flag == 0) {}
        __threadfence();
        data[1] = data[0];  // reported: race
    }
}
CASE(flag_without_a_fence_before) { RUN(no_release, 2, 1, cleared(2), cleared(1)); }

KERNEL no_acquire(u32 *data, u32 *flag) {
    if (B == 0) {
        data[0] = 1;
        __threadfence();
        atomicExch(flag, 1);
    } else {
        while (atomicAdd(flag, 0) == 0) {}
        if (!BUG) __threadfence();
        data[1] = data[0];  // reported: race
    }
}
CASE(flag_without_a_fence_after) { RUN(no_acquire, 2, 1, cleared(2), cleared(1)); }

KERNEL narrow_fence(u32 *data, volatile u32 *flag) {
    if (B * blockDim.x + T == 0) {
        data[0] = 1;
        __threadfence_block();
        *flag = 1;
    } else if (T == 32 && B == BUG) {
        while (*flag == 0) {}
        __threadfence_block();
        data[1] = data[0];  // reported: race
    }
}
CASE(block_fence_across_blocks) { RUN(narrow_fence, 2, 64, cleared(2), cleared(1)); }

KERNEL relaxed(u32 *data, u32 *word) {
    cuda::atomic_ref<u32, cuda::thread_scope_device> flag(*word);
    if (B == 0) {
        data[T] = 1;
        __syncthreads();
        if (T == 0) flag.store(1, BUG ? cuda::memory_order_relaxed : cuda::memory_order_release);
    } else {
        while (T == 0 && flag.load(cuda::memory_order_acquire) == 0) {}
        __syncthreads();
        data[64 + T] = data[63 - T];  // reported: race
    }
}
CASE(relaxed_store_for_a_release) { RUN(relaxed, 2, 64, cleared(128), cleared(1)); }

KERNEL locked(u32 *total, u32 *lock) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total += T + 1;  // reported: race
    if (!BUG) __threadfence();
    atomicExch(lock, 0);
}
CASE(unlock_without_a_fence) { RUN(locked, 3, 64, cleared(1), cleared(1)); }

KERNEL last_block(u32 *parts, u32 *tickets) {
    __shared__ bool is_last;
    if (T == 0) {
        parts[B] = B;
        __threadfence();
        is_last = atomicInc(tickets, gridDim.x) == gridDim.x - 1;
        if (!BUG) __threadfence();
    }
    __syncthreads();
    if (is_last) parts[32 + T] = parts[T];  // reported: race
    if (is_last && T == 0) *tickets = 0;
}
CASE(last_block_does_not_acquire) { RUN(last_block, 32, 32, cleared(64), cleared(1)); }

KERNEL whole_grid(u32 *values) {
    auto grid = cooperative_groups::this_grid();
    values[grid.thread_rank()] = 1;
    BUG ? __syncthreads() : grid.sync();
    values[128 + grid.thread_rank()] = values[127 - grid.thread_rank()];  // reported: race
}
CASE(block_barrier_for_a_grid_barrier) {
    u32 *values = cleared(256);
    void *arguments[] = {&values};
    OK(cudaLaunchCooperativeKernel((void *)TWIN(whole_grid), 2, 64, arguments));
}

struct Streams {
    cudaStream_t first, second;
    u32 *values = cleared(32), *out = cleared(32);
    Streams(u32 flags = cudaStreamDefault) {
        cudaDeviceSynchronize();
        cudaStreamCreateWithFlags(&first, flags);
        cudaStreamCreateWithFlags(&second, flags);
    }
};
__global__ void produce(u32 *values) { values[T] = T; }

__global__ void consume(u32 *out, const u32 *values) {
    out[T] = values[T];  // reported: race
}
CASE(streams_without_an_event) {
    Streams it;
    cudaEvent_t event;
    cudaEventCreate(&event);
    if (planted()) cudaEventRecord(event, it.first);
    produce<<<1, 32, 0, it.first>>>(it.values);
    if (!planted()) cudaEventRecord(event, it.first);
    cudaStreamWaitEvent(it.second, event);
    consume<<<1, 32, 0, it.second>>>(it.out, it.values);
}

__global__ void overwrite(u32 *values) {
    values[T] = T + 1;  // reported: race
}
CASE(host_waits_for_the_wrong_stream) {
    Streams it;
    produce<<<1, 32, 0, it.first>>>(it.values);
    cudaStreamSynchronize(planted() ? it.second : it.first);
    overwrite<<<1, 32, 0, it.second>>>(it.values);
}

__global__ void by_default(u32 *values) {
    values[T] *= 2;  // reported: race
}
CASE(non_blocking_stream_and_the_default_one) {
    Streams it(planted() ? cudaStreamNonBlocking : cudaStreamDefault);
    produce<<<1, 32, 0, it.first>>>(it.values);
    by_default<<<1, 32>>>(it.values);
}

__global__ void gather(u32 *out, const u32 *values, u32 count) { out[T] = values[T * 7 % count]; }

__global__ void overwrite_one(u32 *values) {
    values[20] = 1;  // reported: race
}
// Only the first launch has read the word.
CASE(write_after_reads_of_several_launches) {
    Streams it;
    cudaEvent_t event;
    cudaEventCreate(&event);
    if (planted()) cudaEventRecord(event, it.first);
    gather<<<1, 32, 0, it.first>>>(it.out, it.values, 32);
    if (!planted()) cudaEventRecord(event, it.first);
    for (int i = 0; i < 4; i++) gather<<<1, 32, 0, it.first>>>(it.out, it.values, 16);
    cudaStreamWaitEvent(it.second, event);
    overwrite_one<<<1, 1, 0, it.second>>>(it.values);
}

__global__ void overwrite_again(u32 *values) {
    values[3] = 2;  // reported: race
}
CASE(a_second_stream_waits_for_the_writer_alone) {
    Streams it;
    cudaEvent_t event;
    cudaEventCreate(&event);
    produce<<<1, 32, 0, it.first>>>(it.values);
    if (planted()) cudaEventRecord(event, it.first);
    gather<<<1, 32, 0, it.first>>>(it.out, it.values, 32);
    if (!planted()) cudaEventRecord(event, it.first);
    cudaStreamWaitEvent(it.second, event);
    overwrite_again<<<1, 1, 0, it.second>>>(it.values);
}

KERNEL long_reader(u32 *out, u32 *table, u32 n) {
    u32 sum = T == 5 && B == 0 ? table[100] : 0;
    for (u32 i = 0; i < n; i++) sum += table[(i * 31 + T + sum) % 100];
    out[B * 32 + T] = sum;
    if (B == 1 && T == 0) table[BUG ? 100 : 101] = 1;  // reported: race
}
CASE(write_after_very_many_reads) { RUN(long_reader, 2, 32, cleared(64), cleared(102), 40000); }

KERNEL shifted_reader(u32 *out, u32 *table) {
    if (B < 2) out[B * 32 + T] = table[T + 16 + B];
    if (B == 2 && T == 0) table[BUG ? 48 : 49] = 1;  // reported: race
}
CASE(write_to_the_last_word_of_an_overlapping_read) { RUN(shifted_reader, 3, 32, cleared(64), cleared(64)); }

KERNEL broadcast_reader(u32 *out, u32 *table) {
    if (B < 2) out[B * 32 + T] = table[7 + B];
    if (B == 2 && T == 0) table[BUG ? 8 : 9] = 1;  // reported: race
}
CASE(write_to_a_word_that_a_whole_warp_has_read) { RUN(broadcast_reader, 3, 32, cleared(64), cleared(64)); }
