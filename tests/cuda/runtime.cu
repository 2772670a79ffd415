// The runtime API: properties, launches, errors, memory and symbols.
// builds: optimised debug
#include <cfenv>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>
#include <xmmintrin.h>

#include "check.h"

#define LAUNCH_REFUSED(error) (EXPECT_EQ(cudaPeekAtLastError(), error), REFUSED(cudaPeekAtLastError(), error))

__global__ void increment(u32 *values) { values[block_rank() * volume(blockDim) + thread_rank()]++; }
__global__ void nothing() {}
__global__ void __launch_bounds__(128) bounded() {}

__global__ void through_shared(u32 *result, u32 last) {
    __shared__ volatile u32 fixed[256];
    extern __shared__ u32 dynamic[];
    fixed[threadIdx.x] = 5;
    dynamic[last] = 6;
    __syncthreads();
    *result = fixed[threadIdx.x] * dynamic[last];
}

int attribute(cudaDeviceAttr which) {
    int value = -7;
    OK(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

// Not on a GPU: these are the limits of ptxrun's default device.
CASE(the_limits_are_those_of_an_a100) {
    struct {
        cudaDeviceProp p;
        u8 after;
    } filled;
    memset(&filled, 0x55, sizeof filled);
    cudaDeviceProp &p = filled.p;
    OK(cudaGetDeviceProperties(&p, 0));
    EXPECT_EQ(filled.after, 0x55);
    EXPECT_EQ(p.reserved[sizeof p.reserved / sizeof(int) - 1], 0);
#define SAME(field, name) EXPECT_EQ(p.field, attribute(cudaDevAttr##name))
#define BOTH_ARE(field, name, value) (SAME(field, name), EXPECT_EQ(p.field, value))
    BOTH_ARE(sharedMemPerBlock, MaxSharedMemoryPerBlock, 49152);
    BOTH_ARE(regsPerBlock, MaxRegistersPerBlock, 65536);
    BOTH_ARE(warpSize, WarpSize, 32);
    BOTH_ARE(maxThreadsPerBlock, MaxThreadsPerBlock, 1024);
    BOTH_ARE(maxThreadsDim[2], MaxBlockDimZ, 64);
    BOTH_ARE(maxGridSize[0], MaxGridDimX, 2147483647);
    BOTH_ARE(maxGridSize[2], MaxGridDimZ, 65535);
    BOTH_ARE(totalConstMem, TotalConstantMemory, 65536);
    BOTH_ARE(major, ComputeCapabilityMajor, 8);
    BOTH_ARE(minor, ComputeCapabilityMinor, 0);
    BOTH_ARE(canMapHostMemory, CanMapHostMemory, 1);
    BOTH_ARE(surfaceAlignment, SurfaceAlignment, 512);
    BOTH_ARE(concurrentKernels, ConcurrentKernels, 1);
    BOTH_ARE(unifiedAddressing, UnifiedAddressing, 1);
    BOTH_ARE(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 2048);
    BOTH_ARE(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 164 * 1024);
    BOTH_ARE(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 163 * 1024);
    BOTH_ARE(managedMemory, ManagedMemory, 1);
    BOTH_ARE(cooperativeLaunch, CooperativeLaunch, 1);
    BOTH_ARE(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 32);
    BOTH_ARE(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 1024);
    BOTH_ARE(hostRegisterSupported, HostRegisterSupported, 1);
    size_t free_bytes, total_bytes;
    OK(cudaMemGetInfo(&free_bytes, &total_bytes));
    EXPECT_EQ(total_bytes, p.totalGlobalMem);
    REFUSED(cudaGetDeviceProperties(&p, 1), cudaErrorInvalidDevice);
    REFUSED(cudaSetDevice(-1), cudaErrorInvalidDevice);
    REFUSED(cudaGetDeviceCount(nullptr), cudaErrorInvalidValue);
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(the_device_can_report_sm_90) {
    setenv("PTXRUN_DEVICE", "sm_90", 1);
    EXPECT_EQ(attribute(cudaDevAttrComputeCapabilityMajor), 9);
    EXPECT_EQ(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), 227 * 1024);
}

// Not on a GPU: these are the figures of ptxrun's default device.
CASE(function_attributes_and_occupancy) {
    struct {
        cudaFuncAttributes a;
        u8 after;
    } filled;
    memset(&filled, 0x55, sizeof filled);
    OK(cudaFuncGetAttributes(&filled.a, through_shared));
    EXPECT_EQ(filled.after, 0x55);
    EXPECT_EQ(filled.a.reserved[sizeof filled.a.reserved / sizeof(int) - 1], 0);
    EXPECT_EQ(filled.a.sharedSizeBytes, 1024);
    EXPECT_EQ(filled.a.maxThreadsPerBlock, 1024);
    EXPECT_EQ(filled.a.binaryVersion, 80);
    EXPECT_EQ(filled.a.maxDynamicSharedSizeBytes, 47 * 1024);
    OK(cudaFuncGetAttributes(&filled.a, bounded));
    EXPECT_EQ(filled.a.maxThreadsPerBlock, 128);

    struct {
        int threads, shared, blocks;
    } cases[] = {{1, 0, 32}, {256, 0, 8}, {257, 0, 7}, {1024, 0, 2}, {64, 30 * 1024, 5}, {64, 48 * 1024, 0}};
    for (auto c : cases) {
        int blocks;
        OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, through_shared, c.threads, c.shared));
        EXPECT_EQ(blocks, c.blocks);
    }
    int grid, block;
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, bounded));
    EXPECT_EQ(block, 128);
    EXPECT_EQ(grid, 16 * attribute(cudaDevAttrMultiProcessorCount));
}

CASE(bad_launches_are_refused_and_do_no_harm) {
    for (dim3 block : {dim3(0), dim3(1025), dim3(1, 1, 65), dim3(33, 32)}) {
        nothing<<<1, block>>>();
        LAUNCH_REFUSED(cudaErrorInvalidConfiguration);
    }
    for (dim3 grid : {dim3(0), dim3(1u << 31), dim3(1, 65536)}) {
        nothing<<<grid, 1>>>();
        LAUNCH_REFUSED(cudaErrorInvalidConfiguration);
    }
    bounded<<<1, 129>>>();
    LAUNCH_REFUSED(cudaErrorInvalidValue);
    REFUSED(cudaLaunchKernel((void *)puts, 1, 1, nullptr, 0, 0), cudaErrorInvalidDeviceFunction);
    int too_many = 2 * attribute(cudaDevAttrMultiProcessorCount) + 1;
    REFUSED(cudaLaunchCooperativeKernel((void *)nothing, too_many, 1024, nullptr),
            cudaErrorCooperativeLaunchTooLarge);

    u32 *result = zeros<u32>(1), bytes = 100 * 1024;
    through_shared<<<1, 1, bytes>>>(result, bytes / 4 - 1);
    LAUNCH_REFUSED(cudaErrorInvalidValue);
    auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
    REFUSED(cudaFuncSetAttribute(through_shared, limit, 163 * 1024), cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(through_shared, limit, bytes));
    through_shared<<<1, 1, bytes>>>(result, bytes / 4 - 1);
    FINISH();
    EXPECT_EQ(*result, 30);
}

CASE(launch_attributes_take_effect_or_are_refused) {
    u32 *counts = zeros<u32>(7);
    cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributePriority}, {cudaLaunchAttributeCooperative}};
    attributes[1].val.cooperative = 1;
    cudaLaunchConfig_t configuration = {2, 3, 0, nullptr, attributes, 2};
    OK(cudaLaunchKernelEx(&configuration, increment, counts));
    FINISH();
    EXPECT_EQ(counts[5] * 10 + counts[6], 10);
    configuration.gridDim = 1000000;
    REFUSED(cudaLaunchKernelEx(&configuration, nothing), cudaErrorCooperativeLaunchTooLarge);
    attributes[1].id = cudaLaunchAttributeDeviceUpdatableKernelNode;
    REFUSED(cudaLaunchKernelEx(&configuration, nothing), cudaErrorNotSupported);
}

CASE(every_block_runs_once) {
    for (dim3 grid : {dim3(1), dim3(70001), dim3(3, 1000, 7), dim3(1, 1, 999)}) {
        u32 *counts = zeros<u32>(volume(grid) + 1);
        increment<<<grid, 1>>>(counts);
        FINISH();
        for (u32 i = 0; i <= volume(grid); i++) EXPECT_EQ(counts[i], i < volume(grid));
    }
}

CASE(a_launch_in_the_arguments_of_a_launch) {
    u32 *counts = zeros<u32>(4);
    increment<<<1, 3>>>((increment<<<1, 1>>>(counts), counts));
    FINISH();
    EXPECT_EQ(counts[0] * 1000 + counts[1] * 100 + counts[2] * 10 + counts[3], 2110);
}

// Not on a GPU: it measures the host memory that ptxrun takes.
CASE(a_million_blocks_need_little_memory) {
    // Every block has to wait at first, so as many as are allowed become resident.
    volatile u32 *flags = zeros<u32>(2);
    each_thread<<<1 << 20, 32>>>([flags] __device__(u32 thread, u32) {
        if (thread == 0) {
            while (!flags[0]) {}
            atomicAdd((u32 *)flags + 1, 1);
        }
    });
    usleep(200000);
    flags[0] = 1;
    FINISH();
    EXPECT_EQ(flags[1], 1 << 20);
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    EXPECT_EQ(usage.ru_maxrss < 100 * 1000, true);
}

__device__ u32 counter = 7;
__constant__ u32 table[4] = {1, 2, 3, 4};
__managed__ u32 shared_with_host = 40;

CASE(a_fault_is_sticky_until_a_reset) {
    u32 *values, value = 8;
    OK(cudaMalloc(&values, 4));
    OK(cudaMemcpyToSymbol(counter, &value, 4));
    increment<<<1, 1>>>(nullptr);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    for (int i = 0; i < 2; i++) EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaMemcpy(&value, values, 4, cudaMemcpyDeviceToHost), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaMalloc(&values, 4), cudaErrorIllegalAddress);

    OK(cudaDeviceReset());
    OK(cudaGetLastError());
    REFUSED(cudaFree(values), cudaErrorInvalidValue);
    OK(cudaMemcpyFromSymbol(&value, counter, 4));
    EXPECT_EQ(value, 7);
    values = zeros<u32>(1);
    increment<<<1, 1>>>(values);
    FINISH();
    EXPECT_EQ(*values, 1);
}

CASE(error_names_and_strings) {
#define NAMED(error) EXPECT_EQ(strcmp(cudaGetErrorName(error), #error), 0)
    NAMED(cudaSuccess);
    NAMED(cudaErrorMemoryAllocation);
    NAMED(cudaErrorAssert);
    NAMED(cudaErrorStreamCaptureUnjoined);
    EXPECT_EQ(strcmp(cudaGetErrorString(cudaErrorInvalidValue), "invalid argument"), 0);
    EXPECT_EQ(strcmp(cudaGetErrorString((cudaError_t)1234), "unrecognized error code"), 0);
}

CASE(copies_between_every_kind_of_memory) {
    const u32 count = 1000, bytes = count * 4;
    std::vector<u32> pageable(count), registered(count), source(count), result(count);
    u32 *device, *pinned, *managed = zeros<u32>(count);
    OK(cudaMalloc(&device, bytes));
    OK(cudaMallocHost(&pinned, bytes));
    OK(cudaHostRegister(registered.data(), bytes, cudaHostRegisterMapped));
    u32 *places[] = {pageable.data(), registered.data(), pinned, device, managed}, round = 0;
    for (u32 *from : places)
        for (u32 *to : places)
            for (bool queued : {false, true}) {
                if (from == to) continue;
                for (u32 &value : source) value = scramble(round++);
                OK(cudaMemcpy(from, source.data(), bytes, cudaMemcpyDefault));
                OK(queued ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault)
                          : cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
                OK(cudaMemcpy(result.data(), to, bytes, cudaMemcpyDefault));
                EXPECT_EQ(result == source, true);
            }

    cudaMemoryType types[] = {cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeHost,
                              cudaMemoryTypeDevice, cudaMemoryTypeManaged};
    for (int i = 0; i < 5; i++) {
        cudaPointerAttributes attributes;
        OK(cudaPointerGetAttributes(&attributes, places[i] + 1));
        EXPECT_EQ(attributes.type, types[i]);
        EXPECT_EQ(attributes.localityDomainOrdinal, -1);
        EXPECT_EQ(attributes.devicePointer == places[i] + 1, i > 0);
        if (i == 0) continue;
        OK(cudaMemset(places[i], 0x102, bytes));
        increment<<<1, 1>>>((u32 *)attributes.devicePointer);
        OK(cudaMemcpy(result.data(), places[i], bytes, cudaMemcpyDefault));
        EXPECT_EQ(result[1], 0x02020203);
        EXPECT_EQ(result[count - 1], 0x02020202);
    }

    OK(cudaHostUnregister(registered.data()));
    increment<<<1, 1>>>(registered.data());
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

// Large enough for several host threads to share each call.
CASE(large_copies_and_fills_reach_every_byte_and_no_more) {
    const size_t width = 4099, pitch = 4224, rows = 2201, size = pitch * rows;
    std::vector<u8> original(size), expected(size), found(size);
    for (size_t i = 0; i < size; i++) original[i] = scramble(i);
    u8 *first, *second;
    OK(cudaMalloc(&first, size));
    OK(cudaMalloc(&second, size));
    auto compare = [&] {
        OK(cudaMemcpy(found.data(), second, size, cudaMemcpyDeviceToHost));
        EXPECT_EQ(found == expected, true);
    };
    OK(cudaMemcpy(first, original.data(), size, cudaMemcpyHostToDevice));
    OK(cudaMemset(second, 0, size));
    OK(cudaMemset(second + 3, 7, size - 8));
    memset(&expected[3], 7, size - 8);
    compare();
    OK(cudaMemcpy2D(second + 1, pitch, first, width, width, rows - 1, cudaMemcpyDeviceToDevice));
    for (size_t row = 0; row < rows - 1; row++) memcpy(&expected[row * pitch + 1], &original[row * width], width);
    compare();
    OK(cudaMemset2D(second + 9, pitch, 5, width, rows));
    for (size_t row = 0; row < rows; row++) memset(&expected[row * pitch + 9], 5, width);
    compare();
    OK(cudaMemcpy(second + 2, first + 5, size - 11, cudaMemcpyDeviceToDevice));
    memcpy(&expected[2], &original[5], size - 11);
    compare();
}

CASE(bad_memory_calls_are_refused) {
    u8 host[32] = {}, *device, *pinned, *mapped;
    REFUSED(cudaMalloc(&device, ~0ull), cudaErrorMemoryAllocation);
    OK(cudaMalloc(&device, 0));
    OK(cudaFree(device));
    OK(cudaMalloc(&device, 16));
    OK(cudaMallocHost(&pinned, 16));
    REFUSED(cudaMemcpy(device, host, 17, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(host, device + 1, 16, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(host, device, 16, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(device, nullptr, 16, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(device, host, 16, (cudaMemcpyKind)5), cudaErrorInvalidMemcpyDirection);
    REFUSED(cudaMemset(device, 0, 17), cudaErrorInvalidValue);
    REFUSED(cudaMemset(host, 0, 1), cudaErrorInvalidValue);
    REFUSED(cudaHostGetDevicePointer(&mapped, host, 0), cudaErrorInvalidValue);
    REFUSED(cudaHostUnregister(host), cudaErrorHostMemoryNotRegistered);
    OK(cudaHostRegister(host, 16, 0));
    REFUSED(cudaHostRegister(host + 8, 16, 0), cudaErrorHostMemoryAlreadyRegistered);
    OK(cudaHostUnregister(host));
    REFUSED(cudaFree(device + 1), cudaErrorInvalidValue);
    REFUSED(cudaFree(pinned), cudaErrorInvalidValue);
    REFUSED(cudaFreeHost(device), cudaErrorInvalidValue);
    OK(cudaFree(device));
    REFUSED(cudaFree(device), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(host, device, 16, cudaMemcpyDefault), cudaErrorInvalidValue);
}

__global__ void use_variables(const u32 *table_address) {
    counter += table[1] * 10 + table_address[3];
    shared_with_host += 2;
}

CASE(symbols_and_managed_variables) {
    EXPECT_EQ(shared_with_host, 40);
    shared_with_host = 50;
    u32 value = 9, *address;
    size_t bytes;
    OK(cudaGetSymbolSize(&bytes, table));
    EXPECT_EQ(bytes, 16);
    OK(cudaGetSymbolAddress((void **)&address, table));
    OK(cudaMemcpyToSymbolAsync(table, &value, 4, 4));
    use_variables<<<1, 1>>>(address);
    OK(cudaMemcpyFromSymbol(&value, counter, 4));
    EXPECT_EQ(value, 7 + 90 + 4);
    EXPECT_EQ(shared_with_host, 52);
    OK(cudaMemcpyFromSymbol(&value, shared_with_host, 4));
    EXPECT_EQ(value, 52);
    REFUSED(cudaMemcpyToSymbol(table, &value, 4, 13), cudaErrorInvalidValue);
    REFUSED(cudaMemcpyToSymbol(table, &value, 4, 0, cudaMemcpyDeviceToHost), cudaErrorInvalidMemcpyDirection);
    REFUSED(cudaMemcpyToSymbol(value, &value, 4), cudaErrorInvalidSymbol);
}

__global__ void add(float *values) { values[blockIdx.x * 2] += values[blockIdx.x * 2 + 1]; }

CASE(the_floating_point_mode_of_the_host_does_not_reach_kernels) {
    const u32 flush_subnormals = 0x8040, pairs = 4096;
    fesetround(FE_UPWARD);
    _mm_setcsr(_mm_getcsr() | flush_subnormals);
    u32 *bits = zeros<u32>(2 * pairs);
    for (u32 i = 0; i < pairs; i++) bits[2 * i] = i % 2 ? 0x3f800000 : 1, bits[2 * i + 1] = i % 2 ? 0x30000000 : 1;
    add<<<pairs, 1>>>((float *)bits);
    FINISH();
    for (u32 i = 0; i < pairs; i++) EXPECT_EQ(bits[2 * i], i % 2 ? 0x3f800000 : 2);
    EXPECT_EQ(_mm_getcsr() & 0xffc0, 0x5f80 | flush_subnormals);
}

int status_of_child() {
    if (fork() == 0) {
        nothing<<<1, 1>>>();
        exit(cudaDeviceSynchronize());
    }
    int status;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

CASE(a_child_can_use_the_device_only_if_its_parent_has_not) {
    OK(status_of_child());
    FINISH();
    EXPECT_EQ(status_of_child(), cudaErrorInitializationError);
}

CASE(the_error_log_tells_of_failed_calls) {
    int calls = 0;
    auto count = [](void *calls, cudaLogLevel level, char *message, size_t length) {
        EXPECT_EQ(level, cudaLogLevelError);
        EXPECT_EQ(strlen(message), length);
        ++*(int *)calls;
    };
    cudaLogsCallbackHandle handle;
    cudaLogIterator start, iterator;
    OK(cudaLogsRegisterCallback(count, &calls, &handle));
    OK(cudaLogsCurrent(&start, 0));
    REFUSED(cudaMalloc(nullptr, 1), cudaErrorInvalidValue);
    EXPECT_EQ(calls > 0, true);
    OK(cudaLogsUnregisterCallback(handle));

    static char text[25600];
    size_t size = sizeof text;
    OK(cudaLogsDumpToMemory(&(iterator = start), text, &size, 0));
    EXPECT_EQ(size > 0 && size == strlen(text) && text[size - 1] == '\n', true);
    OK(cudaLogsDumpToMemory(&iterator, text, &(size = sizeof text), 0));
    EXPECT_EQ(size, 0);
    calls = 0;
    REFUSED(cudaLogsDumpToMemory(&start, text, &(size = 4), 0), cudaErrorInvalidValue);
    EXPECT_EQ(size + calls, 0);
    REFUSED(cudaLogsCurrent(&start, 1), cudaErrorInvalidValue);
    REFUSED(cudaLogsDumpToFile(nullptr, "/no/such/folder/log", 0), cudaErrorInvalidValue);
}
