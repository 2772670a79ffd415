// Streams, events and callbacks: what waits for what, and what must not.
#include <atomic>
#include <thread>
#include <unistd.h>
#include <vector>

#include "check.h"

using Flag = volatile u32 *;

// Holds its stream until the flag is set.
__global__ void gate(Flag open) {
    while (!*open) {}
}

// The order of the calls shows in the digits of the result.
__global__ void append(u32 *digits, u32 digit) { *digits = *digits * 10 + digit; }

cudaStream_t stream(u32 flags = cudaStreamDefault) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

cudaEvent_t event(u32 flags = cudaEventDefault) {
    cudaEvent_t event;
    OK(cudaEventCreateWithFlags(&event, flags));
    return event;
}

void use_one_worker() { setenv("PTXRUN_THREADS", "1", 1); }

CASE(the_legacy_stream_is_ordered_with_blocking_streams_only) {
    Flag open = zeros<u32>(1);
    u32 *digits = zeros<u32>(1);
    cudaStream_t first = stream(), second = stream(), apart = stream(cudaStreamNonBlocking);
    gate<<<1, 1, 0, first>>>(open);
    append<<<1, 1, 0, first>>>(digits, 3);
    append<<<1, 1, 0, second>>>(digits, 1);
    OK(cudaStreamSynchronize(second));
    append<<<1, 1>>>(digits, 4);
    append<<<1, 1, 0, second>>>(digits, 5);
    append<<<1, 1, 0, cudaStreamLegacy>>>(digits, 6);
    append<<<1, 1, 0, cudaStreamPerThread>>>(digits, 7);
    append<<<1, 1, 0, apart>>>(digits, 2);
    OK(cudaStreamSynchronize(apart));
    for (cudaStream_t held : {first, second, cudaStreamLegacy, cudaStreamPerThread})
        EXPECT_EQ(cudaStreamQuery(held), cudaErrorNotReady);
    *open = 1;
    FINISH();
    EXPECT_EQ(*digits, 1234567);
}

CASE(each_thread_has_a_stream_of_its_own) {
    Flag open = zeros<u32>(1);
    gate<<<1, 1, 0, cudaStreamPerThread>>>(open);
    std::thread([=] { append<<<1, 1, 0, cudaStreamPerThread>>>((u32 *)open, 1); }).join();
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    EXPECT_EQ(*open, 1);
}

CASE(a_waiting_kernel_starves_no_other_stream) {
    use_one_worker();
    Flag flags = zeros<u32>(3);
    u32 one = 1;
    cudaStream_t waiting = stream(), helping = stream();
    for (int i = 0; i < 3; i++) gate<<<1000, 64, 0, waiting>>>(flags + i);
    usleep(20000);
    append<<<1, 1, 0, helping>>>((u32 *)flags, 1);
    OK(cudaMemsetAsync((u32 *)flags + 1, 1, 4, helping));
    OK(cudaMemcpyAsync((u32 *)flags + 2, &one, 4, cudaMemcpyDefault, helping));
    OK(cudaStreamSynchronize(waiting));
}

__global__ void take_turns(Flag turn, u32 parity) {
    for (u32 i = parity; i < 200; i += 2) {
        while (*turn != i) {}
        *turn = i + 1;
    }
}

CASE(two_kernels_take_turns_on_one_worker) {
    use_one_worker();
    Flag turn = zeros<u32>(1);
    for (u32 parity : {1, 0}) take_turns<<<1, 1, 0, stream()>>>(turn, parity);
    FINISH();
    EXPECT_EQ(*turn, 200);
}

CASE(a_block_for_each_multiprocessor_of_a_real_gpu_is_resident) {
    u32 *arrived = zeros<u32>(1);
    launch(108, 1024, [arrived] __device__(u32 thread, u32) {
        if (thread == 0) {
            atomicAdd(arrived, 1);
            while (*(Flag)arrived < gridDim.x) {}
        }
        __syncthreads();
    });
    EXPECT_EQ(*arrived, 108);
}

CASE(a_fault_stops_kernels_that_spin_and_work_that_is_queued) {
    Flag never = zeros<u32>(1);
    u32 *digits = zeros<u32>(1);
    cudaStream_t other = stream();
    gate<<<4, 1, 0, other>>>(never);
    append<<<1, 1, 0, other>>>(digits, 1);
    static std::atomic<int> told, called;
    OK(cudaLaunchHostFunc(other, [](void *) { called++; }, nullptr));
    OK(cudaStreamAddCallback(other, [](cudaStream_t, cudaError_t error, void *) { told = error; }, nullptr, 0));
    each_thread<<<8, 1, 0, stream()>>>([never] __device__(u32, u32 block) {
        if (block == 7) __trap();
        while (!*never) {}
    });
    EXPECT_EQ(cudaStreamSynchronize(other), cudaErrorLaunchFailure);
    EXPECT_EQ(told, cudaErrorLaunchFailure);
    EXPECT_EQ(called + *digits, 0);
}

CASE(events_order_streams_and_measure_time) {
    Flag open = zeros<u32>(1);
    u32 *digits = zeros<u32>(1);
    cudaStream_t first = stream(), second = stream();
    cudaEvent_t start = event(), end = event(), untimed = event(cudaEventDisableTiming);
    float milliseconds;
    OK(cudaEventQuery(end));
    OK(cudaStreamWaitEvent(second, end));
    EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorInvalidResourceHandle);
    cudaGetLastError();

    OK(cudaEventRecord(start, first));
    OK(cudaEventSynchronize(start));
    gate<<<1, 1, 0, first>>>(open);
    append<<<1, 1, 0, first>>>(digits, 1);
    OK(cudaEventRecord(end, first));
    OK(cudaEventRecord(untimed, first));
    OK(cudaStreamWaitEvent(second, untimed));
    // Neither a new recording nor the end of the stream affects a wait that is already queued.
    OK(cudaEventRecord(untimed, stream()));
    OK(cudaStreamDestroy(first));
    append<<<1, 1, 0, second>>>(digits, 2);
    usleep(30000);
    EXPECT_EQ(cudaEventQuery(end), cudaErrorNotReady);
    EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);
    OK(cudaGetLastError());
    *open = 1;
    OK(cudaStreamSynchronize(second));
    EXPECT_EQ(*digits, 12);
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    EXPECT_EQ(milliseconds >= 30, true);

    EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, untimed), cudaErrorInvalidResourceHandle);
    EXPECT_EQ(cudaStreamSynchronize(first), cudaErrorInvalidResourceHandle);
    OK(cudaEventDestroy(end));
    EXPECT_EQ(cudaEventRecord(end), cudaErrorInvalidResourceHandle);
}

CASE(a_queued_copy_reads_pageable_memory_at_once_and_pinned_memory_in_order) {
    Flag open = zeros<u32>(1);
    u32 pageable = 1, *pinned, *results = zeros<u32>(2);
    OK(cudaMallocHost(&pinned, 4));
    *pinned = 1;
    gate<<<1, 1>>>(open);
    OK(cudaMemcpyAsync(results, &pageable, 4, cudaMemcpyDefault));
    OK(cudaMemcpyAsync(results + 1, pinned, 4, cudaMemcpyDefault));
    EXPECT_EQ(results[0] + results[1], 0);
    pageable = *pinned = 2;
    *open = 1;
    FINISH();
    EXPECT_EQ(results[0] * 10 + results[1], 12);
}

CASE(a_host_function_holds_its_stream_and_no_other) {
    use_one_worker();
    u32 *digits = zeros<u32>(1);
    cudaStream_t held = stream();
    append<<<1, 1, 0, held>>>(digits, 1);
    static std::atomic<bool> entered;
    auto wait_for_the_other_stream = [](void *digits) {
        EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorNotPermitted);
        entered = true;
        while (*(Flag)digits != 12) usleep(100);
        *(Flag)digits = 123;
    };
    OK(cudaLaunchHostFunc(held, wait_for_the_other_stream, digits));
    append<<<1, 1, 0, held>>>(digits, 4);
    while (!entered) usleep(100);
    append<<<1, 1, 0, stream()>>>(digits, 2);
    FINISH();
    EXPECT_EQ(*digits, 1234);
}

__global__ void count(u32 *total) { atomicAdd(total, 1); }

CASE(many_threads_launch_and_wait_at_once) {
    u32 *totals = zeros<u32>(6);
    std::vector<std::thread> threads;
    for (u32 t = 0; t < 6; t++)
        threads.emplace_back([=] {
            cudaStream_t own = t % 3 ? stream(t % 3 - 1) : cudaStreamLegacy;
            for (u32 i = 1; i <= 600; i++) {
                count<<<3, 1, 0, own>>>(totals + t);
                if (i % (t + 1)) continue;
                u32 total;
                if (i % 4 == 0) OK(cudaStreamSynchronize(own));
                OK(cudaMemcpyAsync(&total, totals + t, 4, cudaMemcpyDefault, own));
                OK(cudaStreamSynchronize(own));
                EXPECT_EQ(total, 3 * i);
            }
        });
    for (std::thread &thread : threads) thread.join();
}

// Each block checks that the whole of the last launch has ended, and that the next has not begun.
__global__ void count_in_order(u32 *total, u32 before, u32 *strays) {
    if (atomicAdd(total, 1) - before >= gridDim.x) atomicAdd(strays, 1);
}

// The hosts only poll, so a lost wake-up is a hang. The pauses let workers fall asleep at every stage.
void launch_on_workers_alone(const char *workers) {
    setenv("PTXRUN_THREADS", workers, 1);
    u32 *totals = zeros<u32>(3), *strays = zeros<u32>(1);
    std::vector<std::thread> threads;
    for (u32 t = 0; t < 3; t++)
        threads.emplace_back([=] {
            cudaStream_t own = stream(cudaStreamNonBlocking);
            for (u32 i = 0, total = 0; i < 200 * (t + 1); i++) {
                u32 blocks = i % 3 ? 1 + i % 7 : 1 + i * 37 % 900;
                count_in_order<<<blocks, 1, 0, own>>>(totals + t, total, strays);
                total += blocks;
                if (i % 5 < 2) continue;
                while (cudaStreamQuery(own) == cudaErrorNotReady) std::this_thread::yield();
                u32 counted;
                OK(cudaMemcpyAsync(&counted, totals + t, 4, cudaMemcpyDefault, own));
                OK(cudaStreamSynchronize(own));
                EXPECT_EQ(counted, total);
                if (i % 2) usleep(i % 120);
            }
        });
    for (std::thread &thread : threads) thread.join();
    FINISH();
    EXPECT_EQ(*strays, 0);
}

CASE(two_workers_share_launches_in_order) { launch_on_workers_alone("2"); }
CASE(more_workers_than_cores_share_launches_in_order) { launch_on_workers_alone("48"); }

CASE(more_launches_than_a_stream_holds) {
    Flag open = zeros<u32>(1);
    u32 *total = zeros<u32>(1);
    gate<<<1, 1>>>(open);
    std::thread opener([=] { usleep(100000), *open = 1; });
    for (int i = 0; i < 20000; i++) count<<<1, 1>>>(total);
    FINISH();
    opener.join();
    EXPECT_EQ(*total, 20000);
}

CASE(the_program_can_end_while_a_kernel_runs) {
    gate<<<64, 32>>>(zeros<u32>(1));
    EXPECT_EQ(cudaStreamQuery(0), cudaErrorNotReady);
}

// PyTorch takes a stream whose handle is odd for one of its own.
CASE(handles_are_aligned_like_pointers) {
    for (int i = 0; i < 3; i++) {
        cudaStream_t stream;
        OK(cudaStreamCreate(&stream));
        EXPECT_EQ((size_t)stream % alignof(void *), 0);
    }
}
