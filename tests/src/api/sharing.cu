// Memory and events that two processes share.
#include <cuda.h>
#include <dirent.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <thread>
#include <vector>

#include "check.h"
#include "processes.h"

constexpr u32 LAZY = cudaIpcMemLazyEnablePeerAccess;
constexpr u32 INTERPROCESS = cudaEventInterprocess | cudaEventDisableTiming;
constexpr auto DESCRIPTOR = cudaMemHandleTypePosixFileDescriptor;
constexpr auto CU_DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

__global__ void number(u32 *words, u32 count, u32 first) {
    for (u32 i = threadIdx.x; i < count; i += blockDim.x) words[i] = first + i;
}

__global__ void count_wrong(const u32 *words, u32 count, u32 first, u32 *wrong) {
    for (u32 i = threadIdx.x; i < count; i += blockDim.x)
        if (words[i] != first + i) atomicAdd(wrong, 1);
}

void expect_numbered(const u32 *words, u32 count, u32 first, cudaStream_t stream = 0, int line = __builtin_LINE()) {
    u32 *wrong = zeros<u32>(1);
    count_wrong<<<1, 64, 0, stream>>>(words, count, first, wrong);
    OK(cudaStreamSynchronize(stream));
    expect_eq(*wrong, 0, "the number of wrong words", line);
    OK(cudaFree(wrong));
}

void write_numbers(u32 *words, u32 count, u32 first) {
    number<<<1, 64>>>(words, count, first);
    FINISH();
}

u32 *allocate(size_t count) {
    u32 *words;
    OK(cudaMalloc(&words, 4 * count));
    return words;
}

u32 word_at(const u32 *address) {
    u32 word;
    OK(cudaMemcpy(&word, address, 4, cudaMemcpyDefault));
    return word;
}

cudaIpcMemHandle_t handle_of(void *memory) {
    cudaIpcMemHandle_t handle;
    OK(cudaIpcGetMemHandle(&handle, memory));
    return handle;
}

u32 *open_memory(cudaIpcMemHandle_t handle = hear<cudaIpcMemHandle_t>()) {
    void *memory;
    OK(cudaIpcOpenMemHandle(&memory, handle, LAZY));
    return (u32 *)memory;
}

cudaEvent_t share_event() {
    cudaEvent_t event;
    cudaIpcEventHandle_t handle;
    OK(cudaEventCreateWithFlags(&event, INTERPROCESS));
    OK(cudaIpcGetEventHandle(&handle, event));
    tell(handle);
    return event;
}

cudaEvent_t open_event(cudaIpcEventHandle_t handle = hear<cudaIpcEventHandle_t>()) {
    cudaEvent_t event;
    OK(cudaIpcOpenEventHandle(&event, handle));
    return event;
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

std::atomic<bool> is_released;

// The stream stands still until it is released.
cudaStream_t held_stream() {
    cudaStream_t stream = new_stream();
    OK(cudaLaunchHostFunc(stream, [](void *) { while (!is_released) usleep(200); }, nullptr));
    return stream;
}

template <class T> T attribute(CUpointer_attribute which, void *address) {
    T value{};
    DO(cuPointerGetAttribute, &value, which, (CUdeviceptr)address);
    return value;
}

// The memory that this process's files for sharing take.
size_t shared_bytes() {
    size_t bytes = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (dirent *entry = readdir(folder)) {
        char target[64] = {};
        struct stat status;
        if (readlinkat(dirfd(folder), entry->d_name, target, 63) > 0 && strstr(target, "memfd:") &&
            !fstat(atoi(entry->d_name), &status))
            bytes += status.st_blocks * 512;
    }
    closedir(folder);
    return bytes;
}

// Some share a page, and some start in the middle of one.
const u32 COUNTS[] = {1, 20, 1000, 7, 600000, 3};

CASE(each_side_sees_what_the_other_writes) {
    start_child([] {
        for (u32 count : COUNTS) {
            u32 *words = open_memory();
            expect_numbered(words, count, count);
            write_numbers(words, count, 5 * count);
            OK(cudaIpcCloseMemHandle(words));
        }
        write_numbers(open_memory(), 64, 9);
    });
    std::vector<u32 *> all;
    for (u32 count : COUNTS) write_numbers(all.emplace_back(allocate(count)), count, count);
    u32 *neighbour = allocate(8), *never_written_here = allocate(64);
    write_numbers(neighbour, 8, 77);
    for (u32 *words : all) tell(handle_of(words));
    tell(handle_of(never_written_here));
    expect_child_to_end();
    expect_numbered(never_written_here, 64, 9);
    // To free one leaves the others in its page as they are.
    for (size_t i = 0; i < all.size(); i++) {
        expect_numbered(all[i], COUNTS[i], 5 * COUNTS[i]);
        OK(cudaFree(all[i]));
    }
    expect_numbered(neighbour, 8, 77);
}

CASE(an_import_is_an_allocation) {
    start_child([] {
        auto handle = hear<cudaIpcMemHandle_t>();
        void *memory;
        REFUSED(cudaIpcOpenMemHandle(&memory, handle, 2), cudaErrorInvalidValue);
        u32 *words = open_memory(handle);
        EXPECT_EQ(word_at(words), 40);
        CUdeviceptr start;
        size_t bytes;
        DO(cuMemGetAddressRange, &start, &bytes, (CUdeviceptr)(words + 99));
        EXPECT_EQ(start == (CUdeviceptr)words && bytes == 400, true);
        cudaPointerAttributes attributes;
        OK(cudaPointerGetAttributes(&attributes, words + 1));
        EXPECT_EQ(attributes.type == cudaMemoryTypeDevice && attributes.devicePointer == words + 1, true);
        EXPECT_EQ(attribute<bool>(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, words), false);
        cudaIpcMemHandle_t onward;
        REFUSED(cudaIpcGetMemHandle(&onward, words), cudaErrorInvalidValue);
        REFUSED(cudaFree(words), cudaErrorInvalidValue);

        // The driver API counts the same references.
        DO(cuIpcOpenMemHandle, &start, (CUipcMemHandle &)handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        EXPECT_EQ(start, (CUdeviceptr)words);
        REFUSED(cudaIpcCloseMemHandle(words + 1), cudaErrorInvalidValue);
        OK(cudaIpcCloseMemHandle(words));
        EXPECT_EQ(word_at(words + 99), 139);
        DO(cuIpcCloseMemHandle, start);
        REFUSED(cudaIpcCloseMemHandle(words), cudaErrorInvalidValue);

        // One context of a device may have it open, and closes it by ending.
        CUcontext context;
        DO(cuCtxCreate, &context, nullptr, 0, 0);
        open_memory(handle);
        DO(cuCtxPopCurrent, nullptr);
        REFUSED(cudaIpcOpenMemHandle(&memory, handle, LAZY), cudaErrorDeviceUninitialized);
        DO(cuCtxDestroy, context);
        EXPECT_EQ(word_at(open_memory(handle)), 40);
    });
    allocate(1);
    u32 *words = allocate(100);
    write_numbers(words, 100, 40);
    EXPECT_EQ(attribute<bool>(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, words), true);
    cudaIpcMemHandle_t whole = handle_of(words), inside = handle_of(words + 50);
    EXPECT_EQ(memcmp(&whole, &inside, sizeof whole), 0);
    tell(inside);
    expect_child_to_end();
    expect_numbered(words, 100, 40);
}

CASE(what_cannot_be_shared_is_refused) {
    int value;
    for (auto announced : {cudaDevAttrIpcEventSupport, cudaDevAttrMemoryPoolSupportedHandleTypes}) {
        OK(cudaDeviceGetAttribute(&value, announced, 0));
        EXPECT_EQ(value, 1);
    }
    void *pinned, *pooled, *opened;
    OK(cudaMallocHost(&pinned, 64));
    OK(cudaMallocAsync(&pooled, 64, 0));
    cudaIpcMemHandle_t handle{};
    for (void *memory : {pinned, pooled, (void *)zeros<u32>(4), (void *)&value})
        REFUSED(cudaIpcGetMemHandle(&handle, memory), cudaErrorInvalidValue);
    REFUSED(cudaIpcOpenMemHandle(&opened, handle, LAZY), cudaErrorInvalidValue);
    u32 *own = allocate(4);
    REFUSED(cudaIpcOpenMemHandle(&opened, handle_of(own), LAZY), cudaErrorDeviceUninitialized);
    REFUSED(cudaIpcCloseMemHandle(own), cudaErrorInvalidValue);

    cudaEvent_t event;
    cudaIpcEventHandle_t event_handle;
    REFUSED(cudaEventCreateWithFlags(&event, cudaEventInterprocess), cudaErrorInvalidValue);
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    REFUSED(cudaIpcGetEventHandle(&event_handle, event), cudaErrorInvalidResourceHandle);
    OK(cudaEventCreateWithFlags(&event, INTERPROCESS));
    OK(cudaIpcGetEventHandle(&event_handle, event));
    REFUSED(cudaIpcOpenEventHandle(&event, event_handle), cudaErrorDeviceUninitialized);

    cudaMemPool_t pool;
    cudaMemPoolPtrExportData data;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    REFUSED(cudaMemPoolExportToShareableHandle(&value, pool, DESCRIPTOR, 0), cudaErrorInvalidValue);
    REFUSED(cudaMemPoolExportPointer(&data, pooled), cudaErrorInvalidValue);
    for (long descriptor : {-1, 1, 900})
        REFUSED(cudaMemPoolImportFromShareableHandle(&pool, (void *)descriptor, DESCRIPTOR, 0), cudaErrorInvalidValue);
    cudaMemPoolProps on_host{cudaMemAllocationTypePinned, DESCRIPTOR, {cudaMemLocationTypeHost}};
    REFUSED(cudaMemPoolCreate(&pool, &on_host), cudaErrorInvalidValue);
}

// Not on a GPU: it measures the files that hold ptxrun's shared memory.
CASE(a_handle_ends_with_its_memory) {
    start_child([] {
        void *memory;
        auto stale = hear<cudaIpcMemHandle_t>();
        REFUSED(cudaIpcOpenMemHandle(&memory, stale, LAZY), cudaErrorInvalidResourceHandle);
        cudaEvent_t event;
        REFUSED(cudaIpcOpenEventHandle(&event, (cudaIpcEventHandle_t &)stale), cudaErrorInvalidValue);
        EXPECT_EQ(word_at(open_memory()), 0x02020202);
    });
    u32 *first = allocate(2 << 20);
    OK(cudaMemset(first, 1, 8 << 20));
    FINISH();
    auto stale = handle_of(first);
    EXPECT_EQ(shared_bytes(), 8 << 20);
    OK(cudaFree(first));
    EXPECT_EQ(shared_bytes(), 0);
    u32 *second = allocate(2 << 20);
    EXPECT_EQ(second == first, true);
    auto fresh = handle_of(second);
    OK(cudaMemset(second, 2, 4));
    FINISH();
    tell(stale);
    tell(fresh);
    expect_child_to_end();
}

// Not on a GPU: it counts the descriptors that ptxrun needs.
CASE(many_exports_need_few_descriptors) {
    rlimit few{32, 32};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    start_child([] {
        for (u32 i = 0; i < 200; i++) {
            EXPECT_EQ(word_at(open_memory()), i);
            OK(cudaEventRecord(open_event()));
        }
    });
    for (u32 i = 0; i < 200; i++) {
        u32 *words = allocate(1500);
        write_numbers(words, 1, i);
        tell(handle_of(words));
        share_event();
    }
    expect_child_to_end();
}

// Each side waits for the other inside its kernel, so that the two run at once.
__global__ void meet_and_count(u32 *words) {
    if (threadIdx.x == 0) {
        atomicAdd_system(words, 1);
        while (atomicAdd_system(words, 0) < 2) {}
    }
    __syncthreads();
    for (u32 i = 0; i < 3000; i++) {
        atomicAdd_system(words + 1, 1);
        atomicAdd_system((float *)words + 2, 1.f);
    }
}

CASE(atomics_hold_across_processes) {
    start_child([] {
        meet_and_count<<<1, 32>>>(open_memory());
        FINISH();
    });
    u32 *words = allocate(3);
    OK(cudaMemset(words, 0, 12));
    FINISH();
    tell(handle_of(words));
    meet_and_count<<<1, 32>>>(words);
    expect_child_to_end();
    EXPECT_EQ(word_at(words + 1), 2 * 32 * 3000);
    u32 bits = word_at(words + 2);
    EXPECT_EQ((float &)bits, 2 * 32 * 3000);
}

__global__ void count_until(volatile u32 *flags, u32 *const *counters, u32 count, u32 *rounds) {
    u32 done = 0;
    for (flags[1] = 1; !flags[0]; done++)
        for (u32 i = 0; i < count; i++) atomicAdd(counters[i], 1);
    *rounds = done;
}

// A kernel, another thread's copies and the host's own stores all go on while their pages move.
CASE(an_export_loses_no_write) {
    constexpr u32 COUNT = 48;
    u32 **counters = zeros<u32 *>(COUNT), *copied[COUNT], *managed[COUNT], *rounds = zeros<u32>(1);
    for (u32 i = 0; i < COUNT; i++) {
        counters[i] = allocate(1), copied[i] = allocate(1), managed[i] = zeros<u32>(1), allocate(1000);
        OK(cudaMemset(counters[i], 0, 4));
        OK(cudaMemset(copied[i], 0, 4));
    }
    FINISH();
    volatile u32 *flags = zeros<u32>(2);
    count_until<<<1, 1, 0, new_stream()>>>(flags, counters, COUNT, rounds);
    std::atomic<u32> stores{0}, copies{0};
    std::thread storer([&] {
        for (; !flags[0]; stores++)
            for (volatile u32 *word : managed) *word = *word + 1;
    });
    std::thread copier([&] {
        for (; !flags[0]; copies++)
            for (u32 *word : copied) {
                u32 next = word_at(word) + 1;
                OK(cudaMemcpy(word, &next, 4, cudaMemcpyDefault));
            }
    });
    while (!flags[1] || !stores || !copies) usleep(100);
    for (u32 i = 0; i < COUNT; i++) handle_of(counters[i]), handle_of(copied[i]), usleep(100);
    flags[0] = 1;
    storer.join();
    copier.join();
    FINISH();
    for (u32 i = 0; i < COUNT; i++) {
        EXPECT_EQ(word_at(counters[i]), *rounds);
        EXPECT_EQ(word_at(copied[i]), copies);
        EXPECT_EQ(*managed[i], stores);
    }
}

__global__ void add(u32 *words, u32 amount) { words[threadIdx.x] += amount; }

CASE(events_order_work_both_ways) {
    start_child([] {
        u32 *words = open_memory();
        cudaEvent_t there = open_event(), back = open_event();
        OK(cudaEventQuery(back));
        hear();
        EXPECT_EQ(cudaEventQuery(there), cudaErrorNotReady);
        cudaStream_t stream = new_stream();
        OK(cudaStreamWaitEvent(stream, there));
        add<<<1, 64, 0, stream>>>(words, 100);
        OK(cudaEventRecord(back, stream));
        EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
        tell();
        OK(cudaEventSynchronize(back));
        OK(cudaStreamQuery(stream));
        OK(cudaEventQuery(there));
        float time;
        REFUSED(cudaEventElapsedTime(&time, there, back), cudaErrorInvalidResourceHandle);
        OK(cudaEventDestroy(there));
    });
    u32 *words = allocate(64);
    tell(handle_of(words));
    cudaEvent_t there = share_event(), back = share_event();
    cudaStream_t stream = held_stream();
    number<<<1, 64, 0, stream>>>(words, 64, 1);
    OK(cudaEventRecord(there, stream));
    tell();
    hear();
    is_released = true;
    // Only the other process orders the last launch after the first.
    OK(cudaEventSynchronize(back));
    expect_numbered(words, 64, 101, new_stream());
    expect_child_to_end();
}

CASE(a_wait_is_for_the_record_that_was_latest) {
    start_child([] {
        cudaEvent_t event = open_event();
        hear();
        cudaStream_t stream = new_stream();
        OK(cudaStreamWaitEvent(stream, event));
        // A later record ends first.
        OK(cudaEventRecord(event, new_stream()));
        OK(cudaEventSynchronize(event));
        usleep(20000);
        EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
        tell();
        OK(cudaStreamSynchronize(stream));
    });
    cudaEvent_t event = share_event();
    OK(cudaEventRecord(event, held_stream()));
    tell();
    hear();
    is_released = true;
    expect_child_to_end();
}

// Not on a GPU: CUDA leaves the result undefined.
CASE(the_exporter_dies) {
    start_child([] {
        u32 *words = allocate(5000);
        write_numbers(words, 5000, 3);
        tell(handle_of(words));
        tell(handle_of(allocate(1)));
        cudaEvent_t reached = share_event(), never = share_event();
        OK(cudaEventRecord(reached));
        FINISH();
        OK(cudaEventRecord(never, held_stream()));
        // A child that outlives the exporter keeps none of this waiting. It ends when the line does.
        if (fork() == 0) {
            char byte;
            tell();
            _exit(read(line, &byte, 1));
        }
        pause();
    });
    u32 *words = open_memory();
    auto unopened = hear<cudaIpcMemHandle_t>();
    cudaEvent_t reached = open_event(), never = open_event();
    hear();
    EXPECT_EQ(cudaEventQuery(never), cudaErrorNotReady);
    kill_child();
    expect_numbered(words, 5000, 3);
    void *memory;
    REFUSED(cudaIpcOpenMemHandle(&memory, unopened, LAZY), cudaErrorInvalidResourceHandle);
    OK(cudaEventSynchronize(reached));
    REFUSED(cudaEventSynchronize(never), cudaErrorLaunchFailure);
    OK(cudaIpcCloseMemHandle(words));
    OK(cudaStreamWaitEvent(0, never));
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

cudaMemPool_t shared_pool(cudaMemLocationType location) {
    cudaMemPool_t pool;
    cudaMemPoolProps properties{cudaMemAllocationTypePinned, DESCRIPTOR, {location}};
    OK(cudaMemPoolCreate(&pool, &properties));
    int descriptor;
    OK(cudaMemPoolExportToShareableHandle(&descriptor, pool, DESCRIPTOR, 0));
    give_descriptor(descriptor);
    return pool;
}

cudaMemPool_t import_pool() {
    cudaMemPool_t pool;
    void *descriptor = take_descriptor();
    OK(cudaMemPoolImportFromShareableHandle(&pool, descriptor, DESCRIPTOR, 0));
    EXPECT_EQ(close((size_t)descriptor), 0);
    return pool;
}

u32 *share_from(cudaMemPool_t pool, size_t count, cudaStream_t stream) {
    u32 *words;
    cudaMemPoolPtrExportData data;
    OK(cudaMallocAsync(&words, 4 * count, pool, stream));
    OK(cudaMemPoolExportPointer(&data, words));
    tell(data);
    return words;
}

CASE(pools_share_in_stream_order) {
    start_child([] {
        cudaMemPool_t pool = import_pool(), on_host = import_pool();
        void *memory;
        int value;
        REFUSED(cudaMallocFromPoolAsync(&memory, 64, pool, 0), cudaErrorInvalidValue);
        REFUSED(cudaDeviceSetMemPool(0, pool), cudaErrorInvalidValue);
        REFUSED(cudaMemPoolExportToShareableHandle(&value, pool, DESCRIPTOR, 0), cudaErrorInvalidValue);

        auto data = hear<cudaMemPoolPtrExportData>();
        REFUSED(cudaMemPoolImportPointer(&memory, on_host, &data), cudaErrorInvalidValue);
        OK(cudaMemPoolImportPointer(&memory, pool, &data));
        EXPECT_EQ(attribute<cudaMemPool_t>(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, memory) == pool, true);
        data = hear<cudaMemPoolPtrExportData>();
        u32 *pinned;
        OK(cudaMemPoolImportPointer((void **)&pinned, on_host, &data));
        cudaEvent_t event = open_event();
        hear();
        pinned[9] += 1;
        OK(cudaFreeAsync(pinned, 0));
        cudaStream_t stream = new_stream();
        OK(cudaStreamWaitEvent(stream, event));
        add<<<1, 64, 0, stream>>>((u32 *)memory, 10);
        OK(cudaFreeAsync(memory, stream));
        OK(cudaEventRecord(event, stream));
        OK(cudaMemPoolDestroy(pool));
        tell();
        FINISH();
        EXPECT_EQ(cudaMemset(memory, 0, 4), cudaErrorInvalidValue);
    });
    cudaMemPool_t pool = shared_pool(cudaMemLocationTypeDevice), on_host = shared_pool(cudaMemLocationTypeHostNuma);
    cudaStream_t stream = new_stream();
    u32 *words = share_from(pool, 64, stream), *pinned = share_from(on_host, 10, stream);
    EXPECT_EQ(attribute<int>(CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, words), DESCRIPTOR);
    OK(cudaStreamSynchronize(stream));
    pinned[9] = 41;
    cudaEvent_t event = share_event();
    number<<<1, 64, 0, stream>>>(words, 64, 5);
    OK(cudaEventRecord(event, stream));
    tell();
    hear();
    OK(cudaStreamWaitEvent(stream, event));
    expect_numbered(words, 64, 15, stream);
    EXPECT_EQ(pinned[9], 42);
    OK(cudaFreeAsync(words, stream));
    expect_child_to_end();
}

constexpr size_t GRANULE = 2 << 20;

u32 *map(CUmemGenericAllocationHandle handle) {
    CUdeviceptr start;
    CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    DO(cuMemAddressReserve, &start, 2 * GRANULE, 0, 0, 0);
    DO(cuMemMap, start, 2 * GRANULE, 0, handle, 0);
    DO(cuMemSetAccess, start, 2 * GRANULE, &access, 1);
    DO(cuMemRelease, handle);
    return (u32 *)start;
}

CASE(virtual_memory_outlives_its_exporter) {
    start_child([] {
        OK(cudaFree(0));
        CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
        CUmemGenericAllocationHandle handle;
        int descriptor;
        DO(cuMemCreate, &handle, GRANULE, &properties, 0);
        EXPECT_EQ(CU(cuMemExportToShareableHandle, &descriptor, handle, CU_DESCRIPTOR, 0), CUDA_ERROR_INVALID_VALUE);
        properties.requestedHandleTypes = CU_DESCRIPTOR;
        DO(cuMemCreate, &handle, 2 * GRANULE, &properties, 0);
        u32 *words = map(handle) + GRANULE / 2 - 64;
        write_numbers(words, 64, 1);
        DO(cuMemRetainAllocationHandle, &handle, words);
        for (int i = 0; i < 2; i++) {
            DO(cuMemExportToShareableHandle, &descriptor, handle, CU_DESCRIPTOR, 0);
            give_descriptor(descriptor);
        }
        hear();
        expect_numbered(words, 64, 8);
    });
    OK(cudaFree(0));
    int is_supported;
    DO(cuDeviceGetAttribute, &is_supported, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 0);
    EXPECT_EQ(is_supported, 1);
    void *first = take_descriptor(), *second = take_descriptor();
    cudaMemPool_t pool;
    REFUSED(cudaMemPoolImportFromShareableHandle(&pool, first, DESCRIPTOR, 0), cudaErrorInvalidValue);
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties;
    DO(cuMemImportFromShareableHandle, &handle, first, CU_DESCRIPTOR);
    close((size_t)first);
    DO(cuMemGetAllocationPropertiesFromHandle, &properties, handle);
    EXPECT_EQ(properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties.location.id == 0, true);
    u32 *words = map(handle);
    add<<<1, 64>>>(words + GRANULE / 2 - 64, 7);
    FINISH();
    DO(cuMemUnmap, (CUdeviceptr)words, 2 * GRANULE);
    tell();
    expect_child_to_end();
    DO(cuMemImportFromShareableHandle, &handle, second, CU_DESCRIPTOR);
    expect_numbered(map(handle) + GRANULE / 2 - 64, 64, 8);
}

constexpr uid_t NOBODY = 65534;

// Not on a GPU: it tests how ptxrun hands memory over, and changes its user to do so.
CASE(no_rights_over_the_exporter_are_needed) {
    // Root would have them anyway.
    if (geteuid() == 0) EXPECT_EQ(setuid(NOBODY), 0);
    EXPECT_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
    start_child([] {
        write_numbers(open_memory(), 4, 6);
        OK(cudaEventRecord(open_event()));
    });
    u32 *words = allocate(4);
    tell(handle_of(words));
    cudaEvent_t event = share_event();
    expect_child_to_end();
    OK(cudaEventSynchronize(event));
    expect_numbered(words, 4, 6);
}

// Not on a GPU: it tests how ptxrun hands memory over, and changes its user to do so.
CASE(as_root_another_user_is_refused) {
    start_child([] {
        auto handle = hear<cudaIpcMemHandle_t>();
        void *memory;
        EXPECT_EQ(seteuid(NOBODY), 0);
        REFUSED(cudaIpcOpenMemHandle(&memory, handle, LAZY), cudaErrorInvalidResourceHandle);
        EXPECT_EQ(seteuid(0), 0);
        tell();
        hear();
        REFUSED(cudaIpcOpenMemHandle(&memory, handle, LAZY), cudaErrorInvalidResourceHandle);
    });
    tell(handle_of(allocate(4)));
    // The importer has refused first. Now it sees the user that began to listen, and the exporter must refuse.
    hear();
    EXPECT_EQ(seteuid(NOBODY), 0);
    tell();
    expect_child_to_end();
}
