// Many calls, from many threads.
#include <atomic>
#include <thread>
#include <unistd.h>
#include <vector>

#include "check.h"

__global__ void add(u32 *to, u32 amount) { *to += amount; }

// Each round makes more than 20 calls.
void mix_calls(u32 thread, u32 rounds) {
    for (u32 round = 0; round < rounds; round++) {
        u32 seed = scramble(thread * rounds + round), *plain, *pooled, result;
        cudaStream_t stream;
        cudaEvent_t event;
        cudaGraph_t graph;
        cudaGraphExec_t exec;
        OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -int(seed % 4)));
        OK(cudaEventCreate(&event));
        OK(cudaMalloc(&plain, 4 + seed % 5000));
        OK(cudaMallocAsync(&pooled, 4, cudaStreamPerThread));
        OK(cudaMemcpyAsync(pooled, &seed, 4, cudaMemcpyHostToDevice, cudaStreamPerThread));
        add<<<1, 1, 0, cudaStreamPerThread>>>(pooled, thread);
        OK(cudaEventRecord(event, cudaStreamPerThread));
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        add<<<1, 1, 0, stream>>>(pooled, round);
        OK(cudaMemcpyAsync(plain, pooled, 4, cudaMemcpyDeviceToDevice, stream));
        OK(cudaStreamEndCapture(stream, &graph));
        OK(cudaGraphInstantiate(&exec, graph));
        OK(cudaStreamWaitEvent(stream, event));
        OK(cudaGraphLaunch(exec, stream));
        OK(cudaFreeAsync(pooled, stream));
        OK(cudaMemcpyAsync(&result, plain, 4, cudaMemcpyDeviceToHost, stream));
        OK(cudaStreamSynchronize(stream));
        EXPECT_EQ(result, seed + thread + round);
        OK(cudaFree(plain));
        OK(cudaGraphExecDestroy(exec));
        OK(cudaGraphDestroy(graph));
        OK(cudaEventDestroy(event));
        OK(cudaStreamDestroy(stream));
    }
}

CASE(eight_threads_make_100000_mixed_calls) {
    std::vector<std::thread> threads;
    for (u32 thread = 0; thread < 8; thread++) threads.emplace_back(mix_calls, thread, 100000 / 8 / 20);
    for (auto &thread : threads) thread.join();
    FINISH();
}

long resident_kibibytes() {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT_EQ(fscanf(file, "%*d %ld", &pages), 1);
    fclose(file);
    return pages * 4;
}

CASE(memory_stays_flat_over_a_million_launches) {
    u32 *count = zeros<u32>(1);
    long early;
    for (u32 launch = 1; launch <= 1000000; launch++) {
        add<<<1, 1>>>(count, 1);
        if (launch % 1000 == 0) FINISH();
        if (launch == 100000) early = resident_kibibytes();
    }
    EXPECT_EQ(*count, 1000000);
    // The smallest leak for each launch would take 28 MB.
    long growth = resident_kibibytes() - early;
    fprintf(stderr, "grew by %ld KiB\n", growth);
    EXPECT_EQ(growth < 4000, true);
}

__global__ void mix(u32 *hash, u32 value) { *hash = scramble(*hash) + value; }

// Each stream's launch follows that of the stream before it, and the legacy stream divides the rounds.
CASE(a_thousand_streams_keep_their_order) {
    const u32 count = 1000;
    u32 *hash = zeros<u32>(1), expected = 0;
    std::vector<cudaStream_t> streams(count);
    for (cudaStream_t &stream : streams) OK(cudaStreamCreate(&stream));
    cudaEvent_t previous;
    OK(cudaEventCreate(&previous));
    static std::atomic<bool> is_all_queued;
    OK(cudaLaunchHostFunc(0, [](void *) { while (!is_all_queued) usleep(1000); }, nullptr));
    for (u32 round = 0; round < 2; round++) {
        for (u32 i = 0; i < count; i++) {
            cudaStream_t stream = streams[round ? count - 1 - i : i];
            if (i) OK(cudaStreamWaitEvent(stream, previous));
            mix<<<1, 1, 0, stream>>>(hash, i);
            OK(cudaEventRecord(previous, stream));
            expected = scramble(expected) + i;
        }
        mix<<<1, 1>>>(hash, round);
        expected = scramble(expected) + round;
    }
    is_all_queued = true;
    FINISH();
    EXPECT_EQ(*hash, expected);
}
