// Threads that wait for one another, or for the host, through memory.
#include <cooperative_groups.h>

#include "check.h"

__device__ void increment_under_lock(u32 *lock, volatile u32 *counter) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *counter = *counter + 1;
    __threadfence();
    atomicExch(lock, 0);
}

__device__ u32 load_acquire(u32 *address) {
    u32 value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release(u32 *address, u32 value) {
    asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

CASE(spin_lock_in_shared_memory) {
    for (u32 threads : {2, 32, 70})
        expect_each(2, threads, [] __device__(u32 t, u32) {
            __shared__ u32 lock, counter;
            if (t == 0) lock = counter = 0;
            __syncthreads();
            increment_under_lock(&lock, &counter);
            __syncthreads();
            return counter;
        }, [=](u32, u32) { return threads; });
}

CASE(spin_lock_across_blocks) {
    u32 *words = zeros<u32>(2);
    launch(6, 40, [=] __device__(u32, u32) {
        for (u32 i = 0; i < 3; i++) increment_under_lock(words, words + 1);
    });
    EXPECT_EQ(words[1], 6 * 40 * 3);
}

CASE(ticket_lock_with_sleep) {
    u32 *words = zeros<u32>(3);
    launch(2, 48, [=] __device__(u32, u32) {
        u32 ticket = atomicAdd(words, 1);
        while (load_acquire(words + 1) != ticket) __nanosleep(20);
        words[2] = words[2] * 3 + ticket;
        store_release(words + 1, ticket + 1);
    });
    u32 expected = 0;
    for (u32 ticket = 0; ticket < 96; ticket++) expected = expected * 3 + ticket;
    EXPECT_EQ(words[2], expected);
}

// Each group of `size` threads waits for the group after it.
void expect_turns_from_the_last(u32 threads, u32 size) {
    expect_each(2, threads, [=] __device__(u32 t, u32) {
        volatile __shared__ u32 chain[256];
        chain[t] = 0;
        __syncthreads();
        u32 seen = 0;
        if (t + size < threads)
            while ((seen = chain[t + size]) == 0) {}
        chain[t] = seen + 1;
        return seen;
    }, [=](u32 t, u32) { return (threads - 1 - t) / size; });
}

CASE(warp_waits_for_a_later_warp) { expect_turns_from_the_last(256, 32); }
CASE(lane_waits_for_a_later_lane) { expect_turns_from_the_last(40, 1); }

__device__ __noinline__ u32 poll(u32 *flag) { return atomicAdd(flag, 0); }

CASE(warp_polls_through_a_callee) {
    u32 *flags = zeros<u32>(2);
    expect_each(2, 96, [=] __device__(u32 t, u32 b) {
        if (t == 95) atomicExch(flags + b, 7 + b);
        while (poll(flags + b) == 0) {}
        return poll(flags + b);
    }, [](u32, u32 b) { return 7 + b; });
}

// The compiler cannot move this load out of a loop, although PTX calls it weak.
__device__ u32 load_plain(u32 *address) {
    u32 value;
    asm volatile("ld.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ __noinline__ u32 peek(u32 *flag) { return load_plain(flag); }

// Thread 0 of block 0 waits for a later lane, a later warp and a later block in turn.
template <class Wait> void expect_wait_to_end(Wait wait) {
    for (u32 setter : {1, 32, 64 * 20}) {
        u32 *flags = zeros<u32>(5);
        launch(21, 64, [=] __device__(u32 t, u32 b) {
            if (b * 64 + t == 0) flags[4] = wait(flags);
            if (b * 64 + t == setter) flags[0] = flags[1] = flags[2] = 7;
        });
        EXPECT_EQ(flags[4], 7);
    }
}

struct CountingWait {
    __device__ u32 operator()(u32 *flags) const {
        while (load_plain(flags) == 0) flags[3]++;
        return flags[0];
    }
};

struct FencedWait {
    __device__ u32 operator()(u32 *flags) const {
        while (load_plain(flags) == 0) __threadfence_block();
        return flags[0];
    }
};

struct CallingWait {
    __device__ u32 operator()(u32 *flags) const {
        while (peek(flags) == 0) {}
        return flags[0];
    }
};

struct RotatingWait {
    __device__ u32 operator()(u32 *flags) const {
        u32 i = 0;
        while (load_plain(flags + i) == 0) i = (i + 1) & 1;
        return flags[i];
    }
};

struct StepwiseWait {
    __device__ u32 operator()(u32 *flags) const {
        for (u32 i = 0; i < 3;)
            if (load_plain(flags + i) != 0) i++;
        return flags[2];
    }
};

struct BoundedWait {
    __device__ u32 operator()(u32 *flags) const {
        for (u64 lap = 0; lap < 1ull << 60; lap++)
            if (u32 seen = load_plain(flags)) return seen;
        return 0;
    }
};

CASE(plain_spin_that_counts) { expect_wait_to_end(CountingWait()), expect_wait_to_end(BoundedWait()); }
CASE(plain_spin_behind_a_fence) { expect_wait_to_end(FencedWait()); }
CASE(plain_spin_through_a_callee) { expect_wait_to_end(CallingWait()); }
CASE(plain_spin_on_flags_in_turn) { expect_wait_to_end(RotatingWait()), expect_wait_to_end(StepwiseWait()); }

CASE(plain_spin_of_a_warp_on_shared_memory) {
    expect_each(2, 64, [] __device__(u32 t, u32) {
        __shared__ u32 flag;
        if (t == 0) flag = 0;
        __syncthreads();
        if (t >= 32) return flag = 5;
        while (flag == 0) __syncwarp();
        return flag;
    }, [](u32, u32) { return 5; });
}

CASE(block_waits_for_an_earlier_block) {
    constexpr u32 BLOCKS = 300;
    u32 *totals = zeros<u32>(BLOCKS);
    expect_each(BLOCKS, 64, [=] __device__(u32 t, u32 b) {
        __shared__ u32 before;
        if (t == 0) {
            u32 seen = 0;
            while (b > 0 && (seen = load_acquire(totals + b - 1)) == 0) {}
            store_release(totals + b, seen + b + 1);
            before = seen;
        }
        __syncthreads();
        return before + t;
    }, [](u32 t, u32 b) { return b * (b + 1) / 2 + t; });
}

// As in a scan with decoupled look-back: each lane polls one of the 32 blocks before its own.
CASE(warp_looks_back_over_earlier_blocks) {
    u32 *published = zeros<u32>(100);
    expect_each(100, 32, [=] __device__(u32 t, u32 b) {
        if (t == 0) store_release(published + b, b + 1);
        u32 seen;
        do seen = t < b ? __ldcg(published + b - 1 - t) : 1000;
        while (__any_sync(ALL_LANES, seen == 0));
        return seen;
    }, [](u32 t, u32 b) { return t < b ? b - t : 1000; });
}

// The first block stays while all the others come and go.
CASE(multiprocessors_hold_no_more_than_their_occupancy) {
    int processors, each;
    u32 *words = zeros<u32>(2 + 4096), *done = words, *most = words + 1, *inside = words + 2;
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    u32 blocks = 3 * processors;
    auto body = [=] __device__(u32 t, u32 b) {
        if (t != 0) return;
        u32 processor;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(processor));
        atomicMax(most, atomicAdd(inside + processor, 1) + 1);
        while (b == 0 && load_acquire(done) < blocks - 1) {}
        atomicSub(inside + processor, 1);
        atomicAdd(done, 1);
    };
    auto kernel = each_thread<decltype(body)>;
    constexpr int SHARED_BYTES = 90 << 10;
    OK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, 1, SHARED_BYTES));
    kernel<<<blocks, 1, SHARED_BYTES>>>(body);
    FINISH();
    EXPECT_EQ(*done, blocks);
    EXPECT_EQ(*most <= each, true);
}

CASE(last_block_sums_the_others) {
    u32 *words = zeros<u32>(52);
    launch(50, 33, [=] __device__(u32 t, u32 b) {
        if (t != 0) return;
        volatile u32 *parts = words + 2;
        parts[b] = b * b;
        __threadfence();
        if (atomicInc(words, 49) == 49)
            for (u32 i = 0; i < 50; i++) words[1] += parts[i];
    });
    EXPECT_EQ(words[0], 0);
    EXPECT_EQ(words[1], 49 * 50 * 99 / 6);
}

__global__ void rotate_across_the_grid(u32 *ring, u32 rounds) {
    auto grid = cooperative_groups::this_grid();
    u32 rank = grid.thread_rank(), value = rank;
    for (u32 i = 0; i < rounds; i++) {
        ring[rank] = value;
        grid.sync();
        value = ring[(rank + 65) % grid.size()];
        grid.sync();
    }
    ring[rank] = value;
}

CASE(grid_sync_with_every_resident_block) {
    int processors, each;
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate_across_the_grid, 64, 0));
    u32 threads = processors * each * 64, rounds = 5, *ring = zeros<u32>(threads);
    void *arguments[] = {&ring, &rounds};
    OK(cudaLaunchCooperativeKernel((void *)rotate_across_the_grid, processors * each, 64, arguments));
    FINISH();
    for (u32 i = 0; i < threads; i++) EXPECT_EQ(ring[i], (i + 65 * rounds) % threads);
}

__global__ void answer_the_host(volatile u32 *mailbox) {
    for (u32 round = 1; round <= 5; round++) {
        while (mailbox[0] < round) {}
        __syncthreads();
        if (threadIdx.x == 0) mailbox[1] = round;
        __threadfence_system();
    }
}

CASE(kernel_waits_for_the_host) {
    u32 *host, *device;
    OK(cudaHostAlloc(&host, 8, cudaHostAllocMapped));
    OK(cudaHostGetDevicePointer(&device, host, 0));
    volatile u32 *mailbox = host;
    mailbox[0] = mailbox[1] = 0;
    answer_the_host<<<1, 40>>>(device);
    EXPECT_EQ(cudaStreamQuery(0), cudaErrorNotReady);
    for (u32 round = 1; round <= 5; round++) {
        mailbox[0] = round;
        while (mailbox[1] != round) {}
    }
    OK(cudaDeviceSynchronize());
}
