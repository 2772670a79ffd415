// Who may touch memory and for how long, and when it is used again.
// builds: optimised
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

constexpr size_t MB = 1 << 20;

__global__ void store(u32 *to, s64 index, u32 value) { to[index] = value; }
__global__ void wait_for(volatile u32 *gate) {
    while (!*gate) {}
}

u32 fetch(const void *address) {
    u32 value;
    OK(cudaMemcpy(&value, address, 4, cudaMemcpyDefault));
    return value;
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

CASE(registered_pages_must_allow_what_the_device_may_do) {
    u32 *pages = (u32 *)mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 1024, 4096, PROT_READ);
    mprotect(pages + 2048, 4096, PROT_NONE);
    REFUSED(cudaHostRegister(pages, 4097, 0), cudaErrorInvalidValue);
    REFUSED(cudaHostRegister(pages, 8193, cudaHostRegisterReadOnly), cudaErrorInvalidValue);
    OK(cudaHostRegister(pages, 4096, 0));
    OK(cudaHostUnregister(pages));
    OK(cudaHostRegister(pages, 8192, cudaHostRegisterReadOnly));
    store<<<1, 1>>>(pages, 1024, 1);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

CASE(a_copy_within_the_host_is_done_when_the_call_returns) {
    cudaStream_t stream = new_stream();
    u32 *pinned, pageable = 9;
    OK(cudaMallocHost(&pinned, 8));
    pinned[0] = 7;
    for (u32 *source : {pinned, &pageable}) {
        OK(cudaLaunchHostFunc(stream, [](void *) { usleep(20000); }, nullptr));
        OK(cudaMemcpyAsync(pinned + 1, source, 4, cudaMemcpyDefault, stream));
        EXPECT_EQ(pinned[1], *source);
    }
}

CASE(a_batch_can_read_device_memory_during_the_call) {
    cudaStream_t stream = new_stream();
    u32 *gate = zeros<u32>(1), *words, five = 5;
    OK(cudaMalloc(&words, 8));
    OK(cudaMemcpy(words, &five, 4, cudaMemcpyDefault));
    void *to[] = {words + 1}, *from[] = {words};
    size_t size = 4, first = 0;
    cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderDuringApiCall};
    wait_for<<<1, 1, 0, stream>>>(gate);
    OK(cudaMemcpyBatchAsync(to, from, &size, 1, &attributes, &first, 1, stream));
    *gate = 1;
    FINISH();
    EXPECT_EQ(fetch(words + 1), 5);
}

CASE(a_free_of_pool_memory_waits_for_nothing) {
    cudaStream_t stream = new_stream();
    u32 *gate = zeros<u32>(1), *on_device, *on_host;
    cudaMemPool_t pool;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeHostNuma}};
    OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaMallocFromPoolAsync(&on_host, 4, pool, stream));
    OK(cudaMallocAsync(&on_device, 4, stream));
    OK(cudaStreamSynchronize(stream));
    wait_for<<<1, 1, 0, stream>>>(gate);
    OK(cudaFree(on_device));
    OK(cudaFree(on_host));
    *gate = 1;
    FINISH();
}

CASE(pool_memory_outlives_a_reset) {
    u32 *kept, *leaving;
    OK(cudaMallocAsync(&kept, 4, 0));
    OK(cudaMallocAsync(&leaving, 8, 0));
    store<<<1, 1>>>(kept, 0, 42);
    store<<<1, 1>>>(nullptr, 0, 0);
    // The fault may come before this free, or drop it from the stream.
    cudaFreeAsync(leaving, 0);
    OK(cudaDeviceReset());
    cudaFree(leaving);
    EXPECT_EQ(fetch(kept), 42);
    OK(cudaFree(kept));
    cudaMemPool_t pool;
    u64 reserved;
    OK(cudaDeviceGetMemPool(&pool, 0));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    EXPECT_EQ(reserved, 0);
}

CASE(a_stream_reuses_scratch_memory_whose_size_drifts) {
    cudaStream_t stream = new_stream();
    u32 *gate = zeros<u32>(1), *scratch;
    wait_for<<<1, 1, 0, stream>>>(gate);
    for (int direction : {-1, 1}) {
        for (int step = 0; step < 40; step++) {
            size_t bytes = 8 * MB + direction * step * 1024;
            OK(cudaMallocAsync(&scratch, bytes, stream));
            OK(cudaMemsetAsync((u8 *)scratch + bytes - 4, 0, 4, stream));
            REFUSED(cudaMemsetAsync(scratch, 0, bytes + 1, stream), cudaErrorInvalidValue);
            OK(cudaFreeAsync(scratch, stream));
        }
    }
    *gate = 1;
    FINISH();
    cudaMemPool_t pool;
    u64 high;
    OK(cudaDeviceGetMemPool(&pool, 0));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &high));
    EXPECT_EQ(high < 3 * 8 * MB, true);
}

CASE(a_graph_reuses_memory_only_after_its_free) {
    cudaStream_t stream = new_stream(), branch = new_stream();
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    u32 *results = zeros<u32>(8), *scratch[8], *beside;
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaEventRecord(event, stream));
    for (int step = 0; step < 8; step++) {
        OK(cudaMallocAsync(&scratch[step], 4096 + 4 * step, stream));
        store<<<1, 1, 0, stream>>>(scratch[step], 1023 + step, step + 1);
        OK(cudaMemcpyAsync(results + step, scratch[step] + 1023 + step, 4, cudaMemcpyDefault, stream));
        OK(cudaFreeAsync(scratch[step], stream));
        if (step > 1) EXPECT_EQ(scratch[step] == scratch[1], true);
    }
    OK(cudaStreamWaitEvent(branch, event));
    OK(cudaMallocAsync(&beside, 4096, branch));
    EXPECT_EQ(beside != scratch[0] && beside != scratch[1], true);
    OK(cudaFreeAsync(beside, branch));
    OK(cudaEventRecord(event, branch));
    OK(cudaStreamWaitEvent(stream, event));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&exec, graph, 0));
    for (int round = 0; round < 2; round++) OK(cudaGraphLaunch(exec, stream));
    FINISH();
    for (int step = 0; step < 8; step++) EXPECT_EQ(results[step], step + 1);
}

size_t resident_bytes() {
    size_t pages = 0;
    FILE *usage = fopen("/proc/self/statm", "r");
    EXPECT_EQ(fscanf(usage, "%*u %zu", &pages), 1);
    fclose(usage);
    return pages * 4096;
}

CASE(freed_memory_goes_back_to_the_host) {
    for (size_t count : {2, 128}) {
        void *blocks[128];
        for (size_t i = 0; i < count; i++) {
            OK(cudaMalloc(&blocks[i], 128 * MB / count));
            OK(cudaMemset(blocks[i], 1, 128 * MB / count));
        }
        FINISH();
        size_t before = resident_bytes();
        for (size_t i = 0; i < count; i++) OK(cudaFree(blocks[i]));
        EXPECT_EQ(resident_bytes() + 96 * MB < before, true);
        OK(cudaDeviceReset());
    }
}

__global__ void copy_word(u32 *to, const u32 *from, s64 index) { *to = from[index]; }
__global__ void store_through(u32 **table, s64 index) { table[0][index] = 3; }

CASE(a_kernel_faults_on_a_large_freed_block) {
    for (int mistake = 0; mistake < 4; mistake++) {
        u32 *below, *freed, *above, **table;
        OK(cudaMalloc(&table, 8));
        OK(cudaMalloc(&below, MB));
        OK(cudaMalloc(&freed, 64 * MB));
        OK(cudaMalloc(&above, 8 * MB));
        OK(cudaMemcpy(table, &above, 8, cudaMemcpyDefault));
        OK(cudaFree(freed));
        // What lies on either side stays in reach, by a parameter or by a pointer in memory.
        store_through<<<1, 1>>>(table, 5);
        copy_word<<<1, 1>>>(below, above, 5);
        EXPECT_EQ(fetch(below), 3);
        if (mistake == 0) store<<<1, 1>>>(freed, 0, 1);
        if (mistake == 1) copy_word<<<1, 1>>>(above, freed, 0);
        if (mistake == 2) store<<<1, 1>>>(below, freed - below + MB, 1);
        if (mistake == 3) OK(cudaFree(above)), store_through<<<1, 1>>>(table, 0);
        EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
        OK(cudaDeviceReset());
        cudaGetLastError();
    }
}
