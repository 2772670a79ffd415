// Who may touch memory and for how long, and when it is used again.
// builds: optimised
#include <cuda.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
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

// Not on a GPU: it measures the host memory that ptxrun takes.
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

// The system checks an address as the processor would, and returns an error in place of a signal.
bool host_can_read(const void *address) {
    int ends[2];
    EXPECT_EQ(pipe(ends), 0);
    bool can = write(ends[1], address, 1) == 1;
    close(ends[0]), close(ends[1]);
    return can;
}

__device__ u32 in_global;
__constant__ u32 in_constant;
__managed__ u32 in_managed = 4;

CASE(the_host_cannot_touch_device_memory) {
    void *addresses[5];
    size_t pitch;
    OK(cudaMalloc(&addresses[0], 4));
    OK(cudaMallocPitch(&addresses[1], &pitch, 100, 100));
    OK(cudaMallocAsync(&addresses[2], 4 * MB, 0));
    OK(cudaGetSymbolAddress(&addresses[3], in_global));
    OK(cudaGetSymbolAddress(&addresses[4], in_constant));
    for (void *address : addresses) {
        OK(cudaMemset(address, 1, 4));
        EXPECT_EQ(fetch(address), 0x01010101);
        EXPECT_EQ(host_can_read(address), false);
    }
    EXPECT_EQ(in_managed, 4);
}

void use_and_free_host_memory() {
    for (size_t bytes : {size_t(4), 3 * MB}) {
        for (bool is_managed : {false, true}) {
            u32 *words, *successor;
            OK(is_managed ? cudaMallocManaged(&words, bytes) : cudaMallocHost(&words, bytes));
            u32 *last = words + bytes / 4 - 1;
            *last = 6;
            copy_word<<<1, 1>>>(words, last, 0);
            FINISH();
            EXPECT_EQ(*words, 6);
            OK(is_managed ? cudaFree(words) : cudaFreeHost(words));
            EXPECT_EQ(host_can_read(words) || host_can_read(last), false);
            OK(cudaMalloc(&successor, bytes));
            EXPECT_EQ(host_can_read(successor), false);
            OK(cudaFree(successor));
        }
    }
}

CASE(the_host_loses_memory_that_is_freed) { use_and_free_host_memory(); }

// Not on a GPU: it tests what ptxrun makes host memory from.
CASE(host_memory_needs_no_room_for_files) {
    rlimit limit = {4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    use_and_free_host_memory();
}

// Not on a GPU: it counts the mappings that ptxrun makes.
CASE(many_small_host_allocations_take_few_mappings) {
    static u32 *managed[2000];
    for (u32 i = 0; i < 2000; i++) {
        void *between;
        OK(cudaMalloc(&between, 4096));
        OK(cudaMallocManaged(&managed[i], 4));
        *managed[i] = i;
    }
    FILE *maps = fopen("/proc/self/maps", "r");
    int mappings = 0;
    for (int next; (next = fgetc(maps)) != EOF;) mappings += next == '\n';
    EXPECT_EQ(mappings < 2000, true);
    for (u32 i = 0; i < 2000; i++) {
        EXPECT_EQ(fetch(managed[i]), i);
        OK(cudaFree(managed[i]));
        EXPECT_EQ(host_can_read(managed[i]), false);
    }
}

CASE(a_child_keeps_its_writes_to_itself) {
    u32 *managed = zeros<u32>(1), *device;
    OK(cudaMalloc(&device, 4));
    *managed = 1;
    if (fork() == 0) _exit(++*(volatile u32 *)managed + 10 * host_can_read(device));
    int status;
    wait(&status);
    EXPECT_EQ(status, 2 << 8);
    EXPECT_EQ(*managed, 1);
    EXPECT_EQ(fetch(managed), 1);
}

CASE(the_host_needs_access_to_a_mapping) {
    FINISH();
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_HOST_NUMA}};
    CUmemAccessDesc device = {{CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemAccessDesc host = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages;
    CUdeviceptr base;
    DO(cuMemAddressReserve, &base, 2 * MB, 0, 0, 0);
    DO(cuMemCreate, &pages, 2 * MB, &properties, 0);
    DO(cuMemMap, base, 2 * MB, 0, pages, 0);
    DO(cuMemSetAccess, base, 2 * MB, &device, 1);
    u32 *words = (u32 *)base;
    EXPECT_EQ(host_can_read(words), false);
    DO(cuMemSetAccess, base, 2 * MB, &host, 1);
    words[MB / 4] = 8;
    copy_word<<<1, 1>>>(words, words, MB / 4);
    FINISH();
    EXPECT_EQ(words[0], 8);
    DO(cuMemUnmap, base, 2 * MB);
    EXPECT_EQ(host_can_read(words), false);
}
