// Initialisation, contexts, and the work that belongs to one.
// builds: optimised
#include <cuda.h>
#include <unistd.h>

#include "check.h"

__global__ void append(u32 *digits, u32 digit) { *digits = *digits * 10 + digit; }

CASE(the_driver_needs_to_be_initialised) {
    int count, version;
    const char *name;
    void *function;
    CUcontext context;
    CUdeviceptr memory;
    EXPECT_EQ(CU(cuDeviceGetCount, &count), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_EQ(CU(cuDevicePrimaryCtxRetain, &context, 0), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_EQ(CU(cuMemAlloc, &memory, 4), CUDA_ERROR_NOT_INITIALIZED);
    DO(cuDriverGetVersion, &version);
    DO(cuGetErrorName, CUDA_ERROR_NOT_INITIALIZED, &name);
    DO(cuGetProcAddress, "cuInit", &function, 12000, 0, nullptr);
    EXPECT_EQ(CU(cuInit, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuCtxGetCurrent, &context), CUDA_ERROR_NOT_INITIALIZED);
    DO(cuInit, 0);
    DO(cuDeviceGetCount, &count);
}

CASE(the_runtime_initialises_the_driver) {
    decltype(&cuDeviceGetCount) count_devices;
    int count;
    OK(cudaGetDriverEntryPointByVersion("cuDeviceGetCount", (void **)&count_devices, 12000, 0));
    OK(count_devices(&count));
}

CASE(a_reset_makes_a_new_primary_context_and_spares_a_created_one) {
    u64 first, second;
    u32 *digits = zeros<u32>(1);
    CUcontext created;
    DO(cuCtxGetId, nullptr, &first);
    DO(cuCtxCreate, &created, nullptr, 0, 0);
    OK(cudaDeviceReset());
    DO(cuCtxDestroy, created);
    DO(cuCtxGetId, nullptr, &second);
    EXPECT_EQ(second, first);
    OK(cudaFree(digits));
    OK(cudaDeviceReset());
    OK(cudaFree(nullptr));
    DO(cuCtxGetId, nullptr, &second);
    EXPECT_EQ(second == first, false);
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(all_later_work_of_a_context_waits_for_an_event) {
    setenv("PTXRUN_DEVICES", "2", 1);
    u32 *words, *memory, one = 1;
    OK(cudaMallocHost(&words, 8));
    words[0] = words[1] = 0;
    cudaExecutionContext_t other;
    cudaStream_t elsewhere, later;
    cudaEvent_t event;
    OK(cudaMalloc(&memory, 4));
    OK(cudaDeviceGetExecutionCtx(&other, 1));
    OK(cudaExecutionCtxStreamCreate(&elsewhere, other, cudaStreamNonBlocking, 0));
    DO(cuStreamWaitValue32, elsewhere, (CUdeviceptr)words, 1, CU_STREAM_WAIT_VALUE_EQ);
    append<<<1, 1, 0, elsewhere>>>(words + 1, 1);
    OK(cudaMemsetAsync(memory, 0, 4, elsewhere));
    OK(cudaSetDevice(1));
    OK(cudaEventCreate(&event));
    OK(cudaSetDevice(0));
    OK(cudaExecutionCtxRecordEvent(other, event));

    DO(cuCtxWaitEvent, nullptr, event);
    OK(cudaStreamCreateWithFlags(&later, cudaStreamNonBlocking));
    OK(cudaMemcpyAsync(memory, &one, 4, cudaMemcpyHostToDevice, later));
    append<<<1, 1, 0, later>>>(words + 1, 2);
    usleep(10000);
    EXPECT_EQ(cudaStreamQuery(later), cudaErrorNotReady);
    *(volatile u32 *)words = 1;
    FINISH();
    EXPECT_EQ(words[1], 12);
    OK(cudaMemcpy(words, memory, 4, cudaMemcpyDefault));
    EXPECT_EQ(words[0], 1);
    REFUSED(cudaExecutionCtxDestroy(other), cudaErrorInvalidValue);
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(a_function_stays_on_its_device_and_a_kernel_follows_its_stream) {
    setenv("PTXRUN_DEVICES", "2", 1);
    u32 *digits = zeros<u32>(1), digit = 7;
    void *arguments[] = {&digits, &digit};
    cudaKernel_t kernel;
    cudaFunction_t function;
    cudaStream_t stream;
    CUcontext second;
    OK(cudaGetKernel(&kernel, append));
    OK(cudaGetFuncBySymbol(&function, (void *)append));
    OK(cudaSetDevice(1));
    OK(cudaStreamCreate(&stream));
    DO(cuCtxGetCurrent, &second);
    auto launch = [&](CUfunction it) { return CU(cuLaunchKernel, it, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr); };
    EXPECT_EQ(launch(function), CUDA_ERROR_INVALID_HANDLE);

    CUgraph graph;
    CUgraphNode node;
    CUgraphNodeParams parameters = {CU_GRAPH_NODE_TYPE_KERNEL};
    parameters.kernel = {function, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr, nullptr, second};
    DO(cuGraphCreate, &graph, 0);
    EXPECT_EQ(CU(cuGraphAddNode_v3, &node, graph, nullptr, nullptr, 0, &parameters), CUDA_ERROR_INVALID_CONTEXT);
    DO(cuDevicePrimaryCtxRetain, &parameters.kernel.ctx, 0);
    DO(cuGraphAddNode_v3, &node, graph, nullptr, nullptr, 0, &parameters);
    DO(cuGraphNodeSetParams_v2, node, &parameters);

    DO(cuCtxSetCurrent, nullptr);
    OK(launch((CUfunction)kernel));
    DO(cuStreamSynchronize, stream);
    EXPECT_EQ(*digits, 7);
}

CASE(an_event_is_recorded_in_its_own_context) {
    cudaEvent_t event;
    CUcontext created;
    OK(cudaEventCreate(&event));
    DO(cuCtxCreate, &created, nullptr, 0, 0);
    EXPECT_EQ(CU(cuEventRecord, event, nullptr), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuCtxRecordEvent, created, event), CUDA_ERROR_INVALID_HANDLE);
}

CASE(small_rules_of_arguments) {
    int twice[] = {0, 0};
    CUcontext own;
    REFUSED(cudaSetValidDevices(twice, 2), cudaErrorInvalidValue);
    cudaLaunchAttribute timed = {cudaLaunchAttributeProgrammaticEvent};
    OK(cudaEventCreate(&timed.val.programmaticEvent.event));
    cudaLaunchConfig_t launch = {1, 1, 0, nullptr, &timed, 1};
    REFUSED(cudaLaunchKernelEx(&launch, append, zeros<u32>(1), 1), cudaErrorInvalidValue);
    DO(cuCtxGetCurrent, &own);
    EXPECT_EQ(CU(cuCtxEnablePeerAccess, own, 0), CUDA_ERROR_INVALID_CONTEXT);
}

// Not on a GPU: it sets the devices that ptxrun reports.
CASE(what_the_device_lacks_is_refused) {
    setenv("PTXRUN_DEVICE", "sm_89", 1);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t pair = {2, 1, 0, nullptr, &cluster, 1};
    REFUSED(cudaLaunchKernelEx(&pair, append, zeros<u32>(1), 1), cudaErrorInvalidClusterSize);
    CUmodule module;
    const char *too_new = ".version 9.6 .target sm_80 .address_size 64 .entry k() { ret; }";
    EXPECT_EQ(CU(cuModuleLoadData, &module, too_new), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

CASE(atomics_reach_the_host) {
    cudaAtomicOperation operations[] = {cudaAtomicOperationCAS, (cudaAtomicOperation)99};
    u32 capabilities[2];
    OK(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 1, 0));
    EXPECT_EQ(capabilities[0] & (cudaAtomicCapabilityScalar128 | cudaAtomicCapabilityReduction), cudaAtomicCapabilityScalar128);
    REFUSED(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 2, 0), cudaErrorInvalidValue);
    REFUSED(cudaDeviceGetP2PAtomicCapabilities(capabilities, operations, 1, 0, 0), cudaErrorInvalidDevice);
}
