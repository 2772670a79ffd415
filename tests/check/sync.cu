// builds: hopper
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/ptx>
#include <cuda_pipeline.h>

#include "planted.h"

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

KERNEL guarded(u32 *out, u32 n) {
    if (!BUG && T >= n) return;
    if (T < n) __syncthreads();  // reported: barrier
    out[T] = 1;
}
CASE(barrier_under_a_condition) { RUN(guarded, 1, 64, cleared(64), 40); }

KERNEL both_arms(u32 *out) {
    if (BUG ? T < 32 : B == 0) {
        out[T] = 1;
        __syncthreads();  // reported: barrier
        out[64 + T] = 2;
    } else {
        atomicAdd(out + 128, 1);
        __syncthreads();
        atomicOr(out + 129, T);
    }
}
CASE(a_barrier_in_each_arm) { RUN(both_arms, 1, 64, cleared(130)); }

KERNEL uneven(u32 *out, u32 n) {
    u32 sum = 0;
    for (u32 i = BUG ? T : 0; i < n; i += 64) {
        sum += __syncthreads_count(i % 3);  // reported: barrier
    }
    out[T] = sum;
}
CASE(loop_of_uneven_length) { RUN(uneven, 1, 64, cleared(64), 100); }

KERNEL narrow_mask(u32 *out) {
    out[T] = __ballot_sync(BUG ? 0xffff : ALL_LANES, T % 3);  // reported: collective
}
CASE(mask_leaves_out_its_caller) { RUN(narrow_mask, 1, 32, cleared(32)); }

KERNEL off_by_one(u32 *out, u32 n) {
    if (T < n + BUG) __syncwarp((1 << n) - 1);  // reported: collective
    out[T] = 1;
}
CASE(syncwarp_by_one_lane_too_many) { RUN(off_by_one, 1, 32, cleared(32), 12); }

KERNEL wide_mask(u32 *out, u32 n) {
    u32 value = T;
    if (T < n) value = __shfl_sync(BUG ? ALL_LANES : (1 << n) - 1, value, 0);  // reported: collective
    out[T] = value;
}
CASE(mask_names_lanes_that_never_come) { RUN(wide_mask, 1, 32, cleared(32), 16); }

KERNEL beyond(u32 *out, u32 n) {
    if (T < n) out[T] = __shfl_sync((1 << n) - 1, T, n - !BUG);  // reported: shuffle
}
CASE(shuffle_from_outside_the_mask) { RUN(beyond, 1, 32, cleared(32), 16); }

KERNEL ragged(u32 *out, u32 n) {
    if (T >= n) return;
    u32 sum = T;
    for (u32 step = 16; step > 0; step /= 2) {
        u32 other = __shfl_down_sync(ALL_LANES, sum, step);  // reported: shuffle
        sum += BUG || T + step < n ? other : 0;
    }
    if (T == 0) *out = sum;
}
CASE(reduction_over_lanes_that_have_ended) { RUN(ragged, 1, 32, cleared(1), 20); }

KERNEL eager(u32 *out, const u32 *in) {
    __shared__ u32 tile[32];
    __pipeline_memcpy_async(&tile[T], &in[T], 4);
    __pipeline_commit();
    if (!BUG) __pipeline_wait_prior(0);
    __syncthreads();
    out[T] = tile[31 - T];  // reported: async-copy
}
CASE(copy_never_awaited) { RUN(eager, 1, 32, cleared(32), cleared(32)); }

KERNEL two_stages(u32 *out, const u32 *in) {
    __shared__ u32 tiles[2][32];
    for (u32 stage = 0; stage < 2; stage++) {
        __pipeline_memcpy_async(&tiles[stage][T], &in[T], 4);
        __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    out[T] = tiles[BUG][T];  // reported: async-copy
}
CASE(the_wrong_group_awaited) { RUN(two_stages, 1, 32, cleared(32), cleared(32)); }

KERNEL own_copy(u32 *out, const u32 *in) {
    __shared__ u32 tile[64];
    __pipeline_memcpy_async(&tile[T], &in[T], 4);
    __pipeline_commit();
    __syncthreads();
    __pipeline_wait_prior(0);
    if (!BUG) __syncthreads();
    if (T >= 32) out[T] = tile[63 - T];  // reported: race
}
CASE(a_wait_covers_only_its_own_thread) { RUN(own_copy, 1, 64, cleared(64), cleared(64)); }

KERNEL bulk(u32 *out, const u32 *in) {
    __shared__ __align__(16) u32 tile[64];
    __shared__ Barrier barrier;
    if (T == 0) init(&barrier, 64);
    __syncthreads();
    if (T == 0) cuda::memcpy_async(tile, in, cuda::aligned_size_t<16>(256), barrier);
    BUG ? __syncthreads() : barrier.arrive_and_wait();
    out[T] = tile[T];  // reported: async-copy
}
CASE(bulk_copy_behind_a_plain_barrier) { RUN(bulk, 1, 64, cleared(64), cleared(64)); }

KERNEL split(u32 *out) {
    __shared__ u32 tile[64];
    __shared__ Barrier barrier;
    if (T == 0) init(&barrier, 64);
    __syncthreads();
    if (!BUG) tile[T] = T;
    auto token = barrier.arrive();
    if (BUG) tile[T] = T;
    barrier.wait(std::move(token));
    out[T] = tile[63 - T];  // reported: race
}
CASE(write_between_arrival_and_wait) { RUN(split, 1, 64, cleared(64)); }

KERNEL __cluster_dims__(2) remote(u32 *out) {
    __shared__ u32 tile[32];
    auto cluster = cg::this_cluster();
    if (!BUG) tile[T] = T;
    cluster.sync();
    if (BUG) tile[T] = T;
    out[32 * B + T] = cluster.map_shared_rank(tile, B ^ 1)[T];  // reported: race
    cluster.sync();
}
CASE(shared_memory_of_another_block) { RUN(remote, 2, 32, cleared(64)); }

KERNEL __cluster_dims__(2) leaving(u32 *out) {
    __shared__ u32 tile[32];
    auto cluster = cg::this_cluster();
    tile[T] = T;
    cluster.sync();
    out[32 * B + T] = cluster.map_shared_rank(tile, B ^ 1)[T];  // reported: out-of-bounds
    if (!BUG) cluster.sync();
}
CASE(shared_memory_of_a_block_that_has_ended) { RUN(leaving, 2, 32, cleared(64)); }

KERNEL crossed(u32 *out) {
    asm volatile("bar.sync %0, 64;" ::"r"(1 + BUG * T / 32) : "memory");  // reported: deadlock
    out[T] = 1;
}
CASE(warps_at_different_named_barriers) { RUN(crossed, 1, 64, cleared(64)); }

KERNEL mixed(u32 *out) {
    if (T < 16) __syncwarp(BUG ? ALL_LANES : 0xffff);  // reported: deadlock
    __syncthreads();
    out[T] = 1;
}
CASE(syncwarp_against_a_barrier) { RUN(mixed, 1, 32, cleared(32)); }

KERNEL spinning(u32 *out) {
    __shared__ volatile u32 ready;
    if (T == 0) ready = 0;
    __syncthreads();
    if (T == 32 && !BUG) ready = 1;
    while (T == 0 && ready == 0) {}  // reported: livelock
    __syncthreads();
    if (T == 32) ready = 1;
}
CASE(flag_set_behind_a_barrier) { RUN(spinning, 1, 64, cleared(1)); }

KERNEL miscounted(u32 *out) {
    __shared__ Barrier barrier;
    if (T == 0) init(&barrier, 32 + BUG);
    __syncthreads();
    auto token = barrier.arrive();
    while (!cuda::ptx::mbarrier_test_wait(cuda::device::barrier_native_handle(barrier), token)) {}  // reported: deadlock
}
CASE(mbarrier_expects_too_many) { RUN(miscounted, 1, 32, cleared(1)); }

KERNEL asserting(u32 n) {
    if (T >= n - BUG) __trap();  // reported: fault
}
CASE(trap) { RUN(asserting, 1, 32, 32); }

KERNEL bulk_out(u32 *out) {
    __shared__ __align__(16) u32 tile[32];
    tile[T] = T;
    cuda::ptx::fence_proxy_async();
    __syncthreads();
    if (T == 0) {
        cuda::ptx::cp_async_bulk(cuda::ptx::space_global, cuda::ptx::space_shared, out, tile, 128);
        cuda::ptx::cp_async_bulk_commit_group();
        if (!BUG) cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>());
    }
    __syncthreads();
    ((volatile u32 *)tile)[T] = 0;  // reported: async-copy
}
CASE(source_of_a_bulk_copy_is_overwritten) { RUN(bulk_out, 1, 32, cleared(32)); }

KERNEL __cluster_dims__(2) some_of_a_cluster(u32 *out) {
    if (!BUG || T < 8) cg::this_cluster().sync();  // reported: barrier
    out[32 * B + T] = 1;
}
CASE(cluster_barrier_under_a_condition) { RUN(some_of_a_cluster, 2, 32, cleared(64)); }

KERNEL initialised_late(u32 *out) {
    __shared__ uint64_t barrier;
    if (T == 0 && !BUG) cuda::ptx::mbarrier_init(&barrier, 64);
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
    if (T == 0 && BUG) cuda::ptx::mbarrier_init(&barrier, 64);
    out[T] = cuda::ptx::mbarrier_test_wait_parity(&barrier, 0);  // reported: race
}
CASE(mbarrier_initialised_behind_a_relaxed_barrier) { RUN(initialised_late, 1, 64, cleared(64)); }
