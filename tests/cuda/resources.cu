// Devices, contexts, pools, mappings and advice.
// builds: optimised
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

__device__ u32 per_device = 5;
__global__ void add(u32 *to, u32 amount) { *to += amount + per_device; }
__global__ void wait_for(volatile u32 *gate) {
    while (!*gate) {}
}

u32 fetch(const void *address) {
    u32 value;
    OK(cudaMemcpy(&value, address, 4, cudaMemcpyDefault));
    return value;
}

cudaStream_t new_stream(int priority = 0) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
    return stream;
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(devices_have_their_own_variables_streams_and_memory) {
    setenv("PTXRUN_DEVICES", "2", 1);
    u32 *memory[2], *gate = zeros<u32>(1), hundred = 100;
    cudaStream_t streams[2];
    cudaEvent_t events[2];
    for (int device : {0, 1}) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&memory[device], 4));
        OK(cudaMemset(memory[device], 0, 4));
        OK(cudaStreamCreate(&streams[device]));
        OK(cudaEventCreate(&events[device]));
    }
    OK(cudaMemcpyToSymbol(per_device, &hundred, 4));
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, memory[1]));
    EXPECT_EQ(attributes.device, 1);
    // A kernel runs on its stream's device, with that device's variables.
    add<<<1, 1, 0, streams[0]>>>(gate, 1);
    OK(cudaStreamSynchronize(streams[0]));
    EXPECT_EQ(*gate, 6);
    *gate = 0;
    REFUSED(cudaEventRecord(events[0], streams[1]), cudaErrorInvalidResourceHandle);
    wait_for<<<1, 1>>>(gate);
    add<<<1, 1>>>(memory[1], 1);

    OK(cudaSetDevice(0));
    add<<<1, 1>>>(memory[0], 2);
    FINISH();
    EXPECT_EQ(fetch(memory[0]), 7);
    OK(cudaMemcpyPeer(memory[0], 0, memory[1], 1, 4));
    *gate = 1;
    EXPECT_EQ(fetch(memory[0]), 101);

    int can;
    OK(cudaDeviceCanAccessPeer(&can, 0, 1));
    EXPECT_EQ(can, 1);
    REFUSED(cudaDeviceDisablePeerAccess(1), cudaErrorPeerAccessNotEnabled);
    OK(cudaDeviceEnablePeerAccess(1, 0));
    REFUSED(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
    add<<<1, 1>>>(memory[1], 3);
    OK(cudaDeviceReset());
    REFUSED(cudaFree(memory[0]), cudaErrorInvalidValue);
    OK(cudaSetDevice(1));
    OK(cudaStreamSynchronize(streams[1]));
    EXPECT_EQ(fetch(memory[1]), 109);
    REFUSED(cudaSetDevice(2), cudaErrorInvalidDevice);
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(visible_devices_are_renumbered_up_to_the_first_bad_entry) {
    setenv("PTXRUN_DEVICES", "4", 1);
    setenv("CUDA_VISIBLE_DEVICES", "2,0,7,1", 1);
    int count, ordinal;
    char bus[16];
    OK(cudaGetDeviceCount(&count));
    EXPECT_EQ(count, 2);
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    EXPECT_EQ(strcmp(bus, "0000:03:00.0"), 0);
    OK(cudaDeviceGetByPCIBusId(&ordinal, "0000:01:00.0"));
    EXPECT_EQ(ordinal, 1);
}

CASE(no_device_may_be_visible) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    int count = 7;
    REFUSED(cudaGetDeviceCount(&count), cudaErrorNoDevice);
    EXPECT_EQ(count, 0);
    EXPECT_EQ(CU(cuInit, 0), CUDA_ERROR_NO_DEVICE);
}

CASE(a_blocking_launch_reports_its_own_fault) {
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    add<<<1, 1>>>(nullptr, 0);
    EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
}

CASE(a_context_takes_its_own_resources_with_it) {
    u32 *of_primary = zeros<u32>(1), flags;
    CUcontext context, owner;
    CUdeviceptr memory, start;
    CUstream stream;
    size_t bytes;
    DO(cuCtxCreate, &context, nullptr, CU_CTX_SCHED_YIELD, 0);
    DO(cuCtxGetFlags, &flags);
    EXPECT_EQ(flags, CU_CTX_SCHED_YIELD);
    DO(cuMemAlloc, &memory, 100);
    DO(cuStreamCreate, &stream, 0);
    DO(cuMemGetAddressRange, &start, &bytes, memory + 99);
    EXPECT_EQ(start == memory && bytes == 100, true);
    u32 type = 9, is_managed = 9;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void *answers[] = {&owner, &type, &is_managed};
    DO(cuPointerGetAttributes, 3, asked, answers, memory + 1);
    EXPECT_EQ(owner == context && type == CU_MEMORYTYPE_DEVICE && !is_managed, true);
    DO(cuCtxDestroy, context);
    DO(cuPointerGetAttributes, 3, asked, answers, memory);
    EXPECT_EQ(type, 0);
    EXPECT_EQ(CU(cuPointerGetAttribute, &type, asked[1], memory), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuStreamQuery, stream), CUDA_ERROR_INVALID_HANDLE);
    OK(cudaFree(of_primary));
}

CASE(only_the_freeing_stream_reuses_memory_early) {
    cudaStream_t busy = new_stream(), idle = new_stream();
    u32 *gate = zeros<u32>(1), *first, *second, *third;
    cudaMemPool_t pool;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice}};
    properties.maxSize = 64 << 20;
    OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaDeviceSetMemPool(0, pool));
    wait_for<<<1, 1, 0, busy>>>(gate);
    OK(cudaMallocAsync(&first, 1000, busy));
    OK(cudaMemsetAsync(first, 1, 4, busy));
    OK(cudaFreeAsync(first, busy));
    REFUSED(cudaFreeAsync(first, busy), cudaErrorInvalidValue);
    OK(cudaMallocAsync(&second, 1000, idle));
    OK(cudaMallocAsync(&third, 1000, busy));
    EXPECT_EQ(second != first && third == first, true);
    OK(cudaMemsetAsync(third, 2, 4, busy));
    *gate = 1;
    FINISH();
    EXPECT_EQ(fetch(third), 0x02020202);
    OK(cudaFree(second));
    u64 used, high;
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &high));
    EXPECT_EQ(used == 1000 && high == 2000, true);
    REFUSED(cudaMallocAsync(&second, 65 << 20, idle), cudaErrorMemoryAllocation);
    OK(cudaMemPoolDestroy(pool));
    REFUSED(cudaMemPoolTrimTo(pool, 0), cudaErrorInvalidValue);
    OK(cudaFreeAsync(third, idle));
    OK(cudaDeviceGetMemPool(&pool, 0));
    REFUSED(cudaMemPoolDestroy(pool), cudaErrorInvalidValue);
}

CASE(pages_can_be_mapped_twice_and_moved) {
    FINISH();
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages, again;
    CUdeviceptr base;
    size_t size, reserved = 256ull << 30;
    DO(cuMemGetAllocationGranularity, &size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    DO(cuMemAddressReserve, &base, reserved, 1 << 30, 0, 0);
    EXPECT_EQ(base % (1 << 30), 0);
    EXPECT_EQ(CU(cuMemCreate, &pages, size + 1, &properties, 0), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemCreate, &pages, size, &properties, 0);
    for (CUdeviceptr at : {base, base + size}) DO(cuMemMap, at, size, 0, pages, 0);
    for (CUdeviceptr at : {base, base + reserved}) EXPECT_EQ(CU(cuMemMap, at, size, 0, pages, 0), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemRelease, pages);
    EXPECT_EQ(CU(cuMemsetD8, base, 0, 1), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemSetAccess, base, 2 * size, &access, 1);
    DO(cuMemsetD32, base + size - 4, 30, 2);
    add<<<1, 1>>>((u32 *)base, 1);
    EXPECT_EQ(fetch((void *)(base + size)), 36);

    DO(cuMemRetainAllocationHandle, &again, (void *)(base + 5));
    EXPECT_EQ(CU(cuMemAddressFree, base, reserved), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemUnmap, base, size / 2), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemUnmap, base, 2 * size);
    EXPECT_EQ(CU(cuMemsetD8, base, 0, 1), CUDA_ERROR_INVALID_VALUE);
    CUdeviceptr last = base + reserved - size;
    DO(cuMemMap, last, size, 0, again, 0);
    DO(cuMemSetAccess, last, size, &access, 1);
    add<<<1, 1>>>((u32 *)last, 1);
    EXPECT_EQ(fetch((void *)last), 42);
    DO(cuMemUnmap, last, size);
    DO(cuMemRelease, again);
    EXPECT_EQ(CU(cuMemRelease, again), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemAddressFree, base, reserved);
}

CASE(advice_is_kept_for_each_page) {
    u8 *memory = zeros<u8>(3 * 4096);
    cudaMemLocation device = {cudaMemLocationTypeDevice}, host = {cudaMemLocationTypeHost};
    auto ask = [&](cudaMemRangeAttribute attribute, u32 page, u32 pages) {
        int value;
        OK(cudaMemRangeGetAttribute(&value, 4, attribute, memory + page * 4096, pages * 4096));
        return value;
    };
    OK(cudaMemAdvise(memory + 4097, 1, cudaMemAdviseSetReadMostly, device));
    OK(cudaMemAdvise(memory, 8192, cudaMemAdviseSetAccessedBy, device));
    OK(cudaMemPrefetchAsync(memory, 3 * 4096, host, 0));
    OK(cudaMemPrefetchAsync(memory, 4096, device, 0));
    EXPECT_EQ(ask(cudaMemRangeAttributeReadMostly, 1, 1), 1);
    EXPECT_EQ(ask(cudaMemRangeAttributeReadMostly, 1, 2), 0);
    EXPECT_EQ(ask(cudaMemRangeAttributeAccessedBy, 0, 2), 0);
    EXPECT_EQ(ask(cudaMemRangeAttributeAccessedBy, 0, 3), cudaInvalidDeviceId);
    EXPECT_EQ(ask(cudaMemRangeAttributeLastPrefetchLocation, 1, 2), cudaCpuDeviceId);
    EXPECT_EQ(ask(cudaMemRangeAttributeLastPrefetchLocation, 0, 2), cudaInvalidDeviceId);
    REFUSED(cudaMemPrefetchAsync(memory, 3 * 4096 + 1, host, 0), cudaErrorInvalidValue);
}

CASE(streams_wait_for_values_and_the_urgent_one_goes_first) {
    setenv("PTXRUN_THREADS", "1", 1);
    u32 *words = zeros<u32>(2);
    int least, greatest, priority;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    cudaStream_t gated = new_stream(), slow = new_stream(least), urgent = new_stream(greatest - 9);
    OK(cudaStreamGetPriority(urgent, &priority));
    EXPECT_EQ(priority == greatest && greatest < least, true);
    // The comparison is cyclic, so 2 comes after this.
    words[0] = 0xfffffff0;
    cudaEvent_t opened;
    OK(cudaEventCreate(&opened));
    DO(cuStreamWaitValue32, gated, (CUdeviceptr)words, 1, CU_STREAM_WAIT_VALUE_GEQ);
    OK(cudaEventRecord(opened, gated));
    for (cudaStream_t stream : {slow, urgent}) {
        OK(cudaStreamWaitEvent(stream, opened));
        OK(cudaMemsetAsync(words + 1, stream == slow ? 1 : 2, 1, stream));
    }
    usleep(10000);
    EXPECT_EQ(cudaStreamQuery(gated), cudaErrorNotReady);
    DO(cuStreamWriteValue32, new_stream(), (CUdeviceptr)words, 2, 0);
    FINISH();
    EXPECT_EQ(words[1], 1);
}

CASE(batches_and_unmapped_pointers) {
    cudaStream_t stream = new_stream();
    u32 *gate = zeros<u32>(1), *results = zeros<u32>(2), early = 1, late = 2;
    void *to[] = {results, results + 1}, *from[] = {&early, &late};
    size_t sizes[] = {4, 4}, firsts[] = {0, 1};
    cudaMemcpyAttributes attributes[] = {{cudaMemcpySrcAccessOrderDuringApiCall}, {cudaMemcpySrcAccessOrderStream}};
    wait_for<<<1, 1, 0, stream>>>(gate);
    OK(cudaMemcpyBatchAsync(to, from, sizes, 2, attributes, firsts, 2, stream));
    early = late = 7;
    *(volatile u32 *)gate = 1;
    FINISH();
    EXPECT_EQ(results[0] * 10 + results[1], 17);

    void *gone = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(gone, 4096);
    REFUSED(cudaMemcpy(results, gone, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy((void *)16, results, 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    REFUSED(cudaHostRegister(gone, 4096, 0), cudaErrorInvalidValue);
}
