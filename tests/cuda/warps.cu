// Warp collectives, and code that counts on converged lanes running in step.
#include <cooperative_groups.h>

#include "check.h"

namespace cg = cooperative_groups;

// The lanes of thread `t`'s warp, in a block of `threads`, whose thread satisfies `holds`.
template <class F> u32 lanes_where(u32 t, u32 threads, F holds) {
    u32 lanes = 0;
    for (u32 other = t & ~31; other < threads && other <= (t | 31); other++) lanes |= u32(holds(other)) << other % 32;
    return lanes;
}

CASE(shuffles_of_every_mode_and_width) {
    for (u32 width : {2, 8, 32})
        for (u32 delta : {0, 1, 5}) {
            expect_each(1, dim3(16, 4), [=] __device__(u32 t, u32) {
                return __shfl_up_sync(ALL_LANES, t, delta, width) | __shfl_down_sync(ALL_LANES, t, delta, width) << 8 |
                       __shfl_xor_sync(ALL_LANES, t, delta % width, width) << 16 |
                       __shfl_sync(ALL_LANES, t, t * 3 + delta, width) << 24;
            }, [=](u32 t, u32) {
                u32 place = t % width;
                return (place >= delta ? t - delta : t) | (place + delta < width ? t + delta : t) << 8 |
                       (t ^ delta % width) << 16 | (t - place + (t * 3 + delta) % width) << 24;
            });
        }
}

CASE(shuffles_of_wide_values) {
    expect_each(1, 64, [] __device__(u32 t, u32) {
        return __shfl_xor_sync(ALL_LANES, (u64)t << 40 | t, 3) + (u64)__shfl_xor_sync(ALL_LANES, t * 1e6, 1);
    }, [](u32 t, u32) { return ((u64)(t ^ 3) << 40 | (t ^ 3)) + (t ^ 1) * 1000000; });
}

CASE(votes_in_every_block_shape) {
    for (dim3 shape : SHAPES)
        expect_each(2, shape, [] __device__(u32 t, u32) {
            u64 flags = !!__all_sync(ALL_LANES, t < 40) | !!__any_sync(ALL_LANES, t == 32) << 1 |
                        !!__uni_sync(ALL_LANES, t > 70) << 2;
            return flags << 32 | __ballot_sync(ALL_LANES, scramble(t) & 256);
        }, [=](u32 t, u32) {
            u32 n = volume(shape), first = t & ~31, last = (t | 31) < n ? t | 31 : n - 1;
            u64 flags = (last < 40) | (first == 32) << 1 | ((first > 70) == (last > 70)) << 2;
            return flags << 32 | lanes_where(t, n, [](u32 other) { return (scramble(other) & 256) != 0; });
        });
}

CASE(matches) {
    expect_each(1, 64, [] __device__(u32 t, u32) {
        int same;
        u32 all = __match_all_sync(ALL_LANES, t / 40, &same);
        return (u64)(all ^ !!same) << 32 | __match_any_sync(ALL_LANES, (u64)(t % 5) << 32);
    }, [](u32 t, u32) {
        return (t < 32 ? 0xfffffffeull << 32 : 0) | lanes_where(t, 64, [=](u32 other) { return other % 5 == t % 5; });
    });
}

CASE(reductions_in_groups_of_lanes) {
    expect_each(1, 64, [] __device__(u32 t, u32) {
        u32 group = __match_any_sync(ALL_LANES, t % 3), x = scramble(t);
        return __reduce_add_sync(group, x) + 3 * __reduce_min_sync(group, x) + 5 * (u32)__reduce_max_sync(group, (int)x) +
               7 * __reduce_and_sync(group, x | t) + 11 * __reduce_or_sync(group, t) + 13 * __reduce_xor_sync(group, x);
    }, [](u32 t, u32) {
        u32 sum = 0, least = ~0u, all = ~0u, any = 0, odd = 0;
        int most = -0x7fffffff - 1;
        for (u32 other = t & ~31; other <= (t | 31); other++) {
            if (other % 3 != t % 3) continue;
            u32 x = scramble(other);
            sum += x, least = min(least, x), most = max(most, (int)x), all &= x | other, any |= other, odd ^= x;
        }
        return sum + 3 * least + 5 * (u32)most + 7 * all + 11 * any + 13 * odd;
    });
}

CASE(partial_masks_in_both_branches) {
    expect_each(2, 64, [] __device__(u32 t, u32) {
        u32 low = __ballot_sync(ALL_LANES, t % 32 < 12);
        if (t % 32 < 12) return __shfl_sync(low, t * 2, 11);
        return __ballot_sync(~low, t & 1);
    }, [](u32 t, u32) { return t % 32 < 12 ? ((t & ~31) + 11) * 2 : 0xaaaaa000; });
}

__device__ __noinline__ u32 swap_with_neighbour(u32 value) { return __shfl_xor_sync(ALL_LANES, value, 1); }

CASE(members_from_different_branches) {
    expect_each(2, 64, [] __device__(u32 t, u32) {
        u32 got;
        if (t & 1) {
            asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(got) : "r"(t * 10));
            return got + 1;
        }
        asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, 0xffffffff;" : "=r"(got) : "r"(t + 500));
        return got * 3;
    }, [](u32 t, u32) { return t & 1 ? t - 1 + 500 + 1 : (t + 1) * 30; });
}

CASE(members_from_different_call_depths) {
    expect_each(2, 64, [] __device__(u32 t, u32) {
        return t & 1 ? swap_with_neighbour(t) + 1000 : __shfl_xor_sync(ALL_LANES, t * 2, 1);
    }, [](u32 t, u32) { return t & 1 ? (t - 1) * 2 + 1000 : t + 1; });
}

CASE(members_from_later_iterations) {
    u32 rounds = 8;
    expect_each(2, 64, [=] __device__(u32 t, u32) {
        u32 got = 0;
#pragma unroll 1
        for (u32 i = 0; i < rounds; i++)
            if (i == t % 8) got = __shfl_xor_sync(ALL_LANES, t * 100 + i, 7);
        return got;
    }, [](u32 t, u32) { return (t ^ 7) * 100 + (t ^ 7) % 8; });
}

CASE(shuffle_after_loops_of_different_lengths) {
    expect_each(1, 64, [] __device__(u32 t, u32) {
        u32 value = 1;
        for (u32 i = 0; i < t; i++) value = scramble(value);
        return __shfl_sync(ALL_LANES, value, 31 - t % 32);
    }, [](u32 t, u32) {
        u32 value = 1;
        for (u32 i = 0; i < (t ^ 31); i++) value = scramble(value);
        return value;
    });
}

CASE(mask_that_shrinks_in_a_loop) {
    expect_each(1, 40, [] __device__(u32 t, u32) {
        u32 members = ALL_LANES, total = 0;
        for (u32 i = 0; members = __ballot_sync(members, i < t % 7), i < t % 7; i++) total += __popc(members);
        return total;
    }, [](u32 t, u32) {
        u32 total = 0;
        for (u32 i = 0; i < t % 7; i++) total += __builtin_popcount(lanes_where(t, 40, [=](u32 o) { return i < o % 7; }));
        return total;
    });
}

__global__ void ballot_of_survivors(u32 *out) {
    if (threadIdx.x % 4 == 1) return;
    out[threadIdx.x] = __ballot_sync(ALL_LANES, true);
}

CASE(members_that_have_exited) {
    u32 *out = zeros<u32>(32);
    ballot_of_survivors<<<1, 32>>>(out);
    FINISH();
    for (u32 t = 0; t < 32; t++) EXPECT_EQ(out[t], t % 4 == 1 ? 0 : 0xdddddddd);
}

CASE(syncwarp_orders_shared_memory) {
    expect_each(2, 64, [] __device__(u32 t, u32) {
        __shared__ u32 slots[64];
        if (t & 1) {
            slots[t] = t * 3;
            __syncwarp();
            return slots[t - 1];
        }
        slots[t] = scramble(t);
        __syncwarp();
        return slots[t + 1] + 1;
    }, [](u32 t, u32) { return t & 1 ? scramble(t - 1) : (t + 1) * 3 + 1; });
}

CASE(active_mask_in_a_branch) {
    expect_each(1, 45, [] __device__(u32 t, u32) { return t % 3 == 0 ? __activemask() : 0; },
                [](u32 t, u32) { return t % 3 == 0 ? lanes_where(t, 45, [](u32 o) { return o % 3 == 0; }) : 0; });
}

CASE(cooperative_tiles) {
    expect_each(2, 96, [] __device__(u32 t, u32) {
        auto tile = cg::tiled_partition<8>(cg::this_thread_block());
        u32 sum = t;
        for (u32 step = 4; step > 0; step /= 2) sum += tile.shfl_xor(sum, step);
        return sum * 256 + tile.ballot(t & 1);
    }, [](u32 t, u32) { return ((t & ~7) * 8 + 28) * 256 + 0xaa; });
}

CASE(lockstep_reduction_through_volatile) {
    expect_each(3, 128, [] __device__(u32 t, u32 b) {
        __shared__ u32 sums[128];
        sums[t] = t * t + b;
        __syncthreads();
        if (t < 64) sums[t] += sums[t + 64];
        __syncthreads();
        volatile u32 *v = sums;
        if (t < 32)
            for (u32 step = 32; step > 0; step /= 2) v[t] += v[t + step];
        return t == 0 ? v[0] : 0;
    }, [](u32 t, u32 b) { return t == 0 ? 127 * 128 * 255 / 6 + 128 * b : 0; });
}

CASE(lockstep_scan_through_volatile) {
    expect_each(2, dim3(8, 8), [] __device__(u32 t, u32) {
        volatile __shared__ u32 sums[64];
        sums[t] = t % 32;
        for (u32 step = 1; step < 32; step *= 2)
            if (t % 32 >= step) sums[t] += sums[t - step];
        return sums[t];
    }, [](u32 t, u32) { return t % 32 * (t % 32 + 1) / 2; });
}

__global__ void reverse_warps(u32 *to, const u32 *from) {
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i ^ 31];
}

CASE(lockstep_in_place_and_between_buffers) {
    constexpr u32 COUNT = 512;
    u32 *first = zeros<u32>(COUNT), *second = zeros<u32>(COUNT);
    for (u32 *to : {second, first, second}) {
        for (u32 i = 0; i < COUNT; i++) first[i] = i;
        reverse_warps<<<COUNT / 64, 64>>>(to, first);
        FINISH();
        for (u32 i = 0; i < COUNT; i++) EXPECT_EQ(to[i], i ^ 31);
    }
}

CASE(lockstep_through_plain_shared_memory) {
    expect_each(2, dim3(8, 8), [] __device__(u32 t, u32) {
        __shared__ u32 slots[64];
        slots[t] = scramble(t);
        return slots[t ^ 31];
    }, [](u32 t, u32) { return scramble(t ^ 31); });
}

CASE(lockstep_lanes_update_one_word_once) {
    u32 *words = zeros<u32>(3);
    launch(1, 96, [=] __device__(u32 t, u32) {
        volatile u32 *word = words + t / 32;
        for (u32 i = 0; i < 10; i++) *word = *word + 1;
    });
    for (u32 warp = 0; warp < 3; warp++) EXPECT_EQ(words[warp], 10);
}

CASE(lockstep_resumes_after_a_branch) {
    expect_each(1, 64, [] __device__(u32 t, u32) {
        volatile __shared__ u32 slots[64];
        if (t & 1) slots[t] = scramble(t);
        else slots[t] = t + 9;
        return slots[t ^ 31];
    }, [](u32 t, u32) { return t & 1 ? (t ^ 31) + 9 : scramble(t ^ 31); });
}
