// Graphs, built and captured.
// builds: optimised
#include <cuda.h>
#include <thread>
#include <unistd.h>

#include "check.h"

// The digits of the log tell what ran, and in which order.
__global__ void append(u64 *log, u32 digit) { *log = *log * 10 + digit; }
void append_nine(void *log) { *(u64 *)log = *(u64 *)log * 10 + 9; }

struct Fixture {
    u64 *log = zeros<u64>(1);
    cudaStream_t stream, other;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t exec;

    Fixture() {
        OK(cudaStreamCreate(&stream));
        OK(cudaStreamCreate(&other));
        OK(cudaEventCreate(&event));
        OK(cudaGraphCreate(&graph, 0));
    }
    cudaGraphNode_t add(cudaGraph_t to, u32 digit, std::initializer_list<cudaGraphNode_t> after = {}) {
        cudaGraphNode_t node;
        void *arguments[] = {&log, &digit};
        cudaKernelNodeParams parameters = {(void *)append, 1, 1, 0, arguments};
        OK(cudaGraphAddKernelNode(&node, to, after.begin(), after.size(), &parameters));
        return node;
    }
    void put(u32 digit, cudaStream_t in) { append<<<1, 1, 0, in>>>(log, digit); }
    void begin() { OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); }
    void follow(cudaStream_t later, cudaStream_t earlier) {
        OK(cudaEventRecord(event, earlier));
        OK(cudaStreamWaitEvent(later, event));
    }
    u64 run() {
        *log = 0;
        OK(cudaGraphLaunch(exec, stream));
        OK(cudaStreamSynchronize(stream));
        return *log;
    }
    u64 instantiate_and_run() { return OK(cudaGraphInstantiate(&exec, graph)), run(); }
};

CASE(edges_give_the_order_and_an_executable_is_a_snapshot) {
    Fixture f;
    cudaGraphNode_t last = f.add(f.graph, 3), first = f.add(f.graph, 1), host, nodes[4], twin;
    cudaHostNodeParams call = {append_nine, f.log};
    OK(cudaGraphAddHostNode(&host, f.graph, &first, 1, &call));
    OK(cudaGraphAddDependencies(f.graph, &host, &last, nullptr, 1));
    REFUSED(cudaGraphAddDependencies(f.graph, &host, &last, nullptr, 1), cudaErrorInvalidValue);
    EXPECT_EQ(f.instantiate_and_run(), 193);

    size_t count = 4;
    OK(cudaGraphGetRootNodes(f.graph, nodes, &count));
    EXPECT_EQ(count == 1 && nodes[0] == first && !nodes[3], true);
    OK(cudaGraphGetEdges(f.graph, nullptr, nullptr, nullptr, &count));
    EXPECT_EQ(count, 2);
    OK(cudaGraphNodeGetDependentNodes(host, nodes, nullptr, &count));
    EXPECT_EQ(count == 1 && nodes[0] == last, true);

    cudaKernelNodeParams parameters;
    OK(cudaGraphKernelNodeGetParams(last, &parameters));
    EXPECT_EQ(parameters.func == append && *(u32 *)parameters.kernelParams[1] == 3, true);
    u32 digit = 5;
    parameters.kernelParams[1] = &digit;
    OK(cudaGraphKernelNodeSetParams(last, &parameters));
    EXPECT_EQ(f.run(), 193);
    OK(cudaGraphKernelNodeGetParams(last, &parameters));
    OK(cudaGraphExecKernelNodeSetParams(f.exec, first, &parameters));
    OK(cudaGraphNodeSetEnabled(f.exec, last, false));
    EXPECT_EQ(f.run(), 59);
    REFUSED(cudaGraphHostNodeGetParams(last, &call), cudaErrorInvalidValue);

    cudaGraph_t clone;
    OK(cudaGraphClone(&clone, f.graph));
    OK(cudaGraphNodeFindInClone(&twin, first, clone));
    OK(cudaGraphDestroyNode(twin));
    OK(cudaGraphAddDependencies(f.graph, &last, &first, nullptr, 1));
    cudaGraphInstantiateParams outcome = {};
    REFUSED(cudaGraphInstantiateWithParams(&f.exec, f.graph, &outcome), cudaErrorInvalidValue);
    EXPECT_EQ(outcome.result_out, cudaGraphInstantiateInvalidStructure);
    OK(cudaGraphDestroy(f.graph));
    REFUSED(cudaGraphKernelNodeGetParams(last, &parameters), cudaErrorInvalidValue);
    REFUSED(cudaGraphInstantiate(&f.exec, f.graph), cudaErrorInvalidValue);
    f.graph = clone;
    EXPECT_EQ(f.instantiate_and_run(), 95);
    OK(cudaGraphExecDestroy(f.exec));
    REFUSED(cudaGraphLaunch(f.exec, f.stream), cudaErrorInvalidValue);
}

CASE(copies_and_fills_use_memory_when_they_run) {
    Fixture f;
    u16 *device, source = 1, result[8] = {};
    OK(cudaMalloc(&device, sizeof result));
    f.begin();
    OK(cudaMemsetAsync(device, 0, sizeof result, f.stream));
    OK(cudaMemcpyAsync(device + 7, &source, 2, cudaMemcpyHostToDevice, f.stream));
    cudaStreamCaptureStatus status;
    const cudaGraphNode_t *frontier;
    size_t count;
    OK(cudaStreamGetCaptureInfo(f.stream, &status, nullptr, &f.graph, &frontier, nullptr, &count));
    EXPECT_EQ(status == cudaStreamCaptureStatusActive && count == 1, true);
    cudaMemcpy3DParms copy;
    OK(cudaGraphMemcpyNodeGetParams(*frontier, &copy));
    EXPECT_EQ(copy.srcPtr.ptr == &source && copy.extent.width == 2 && copy.kind == cudaMemcpyHostToDevice, true);
    cudaGraphNodeParams fill = {cudaGraphNodeTypeMemset}, seen = {};
    fill.memset = {device, 8, 0x1234, 2, 2, 2};
    cudaGraphNode_t node;
    OK(cudaGraphAddNode(&node, f.graph, frontier, nullptr, 1, &fill));
    OK(cudaGraphNodeGetParams(node, &seen));
    EXPECT_EQ(seen.type == fill.type && seen.memset.value == 0x1234 && seen.memset.pitch == 8, true);
    OK(cudaStreamUpdateCaptureDependencies(f.stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
    OK(cudaMemcpyAsync(result, device, sizeof result, cudaMemcpyDeviceToHost, f.stream));
    OK(cudaStreamEndCapture(f.stream, &f.graph));
    EXPECT_EQ(result[0], 0);
    source = 77;
    f.instantiate_and_run();
    u16 expected[] = {0x1234, 0x1234, 0, 0, 0x1234, 0x1234, 0, 77};
    EXPECT_EQ(memcmp(result, expected, sizeof result), 0);

    // The driver API's structures, in the union.
    CUgraphNodeParams driver = {};
    DO(cuGraphNodeGetParams, node, &driver);
    driver.memset.value = 5;
    DO(cuGraphExecNodeSetParams, f.exec, node, &driver);
    f.run();
    EXPECT_EQ(result[5], 5);
}

CASE(a_capture_forks_joins_and_updates_an_executable) {
    Fixture f;
    auto capture = [&](u32 digit, bool forks) {
        f.begin();
        f.put(1, f.stream);
        if (forks) f.follow(f.other, f.stream), f.put(digit, f.other);
        f.put(digit, f.stream);
        if (forks) f.follow(f.stream, f.other);
        else f.put(digit, f.stream);
        OK(cudaLaunchHostFunc(f.stream, append_nine, f.log));
        OK(cudaStreamEndCapture(f.stream, &f.graph));
    };
    capture(2, true);
    FINISH();
    EXPECT_EQ(*f.log, 0);
    EXPECT_EQ(f.instantiate_and_run(), 1229);
    cudaGraphExecUpdateResultInfo info;
    capture(4, true);
    OK(cudaGraphExecUpdate(f.exec, f.graph, &info));
    EXPECT_EQ(f.run(), 1449);
    capture(5, false);
    REFUSED(cudaGraphExecUpdate(f.exec, f.graph, &info), cudaErrorGraphExecUpdateFailure);
    EXPECT_EQ(info.result, cudaGraphExecUpdateErrorTopologyChanged);

    // Launches of one executable follow each other in any stream.
    *f.log = 0;
    for (cudaStream_t in : {f.stream, f.other, f.stream}) OK(cudaGraphLaunch(f.exec, in));
    FINISH();
    EXPECT_EQ(*f.log, 144914491449);
}

CASE(a_captured_launch_keeps_its_priority) {
    Fixture f;
    OK(cudaStreamCreateWithPriority(&f.stream, cudaStreamDefault, -1));
    cudaLaunchAttribute own = {cudaLaunchAttributePriority};
    own.val.priority = -3;
    cudaLaunchConfig_t urgent = {1, 1, 0, f.stream, &own, 1};
    cudaGraphNode_t nodes[2];
    size_t count = 2;
    f.begin();
    f.put(1, f.stream);
    OK(cudaLaunchKernelEx(&urgent, append, f.log, 2));
    OK(cudaStreamEndCapture(f.stream, &f.graph));
    OK(cudaGraphGetNodes(f.graph, nodes, &count));
    for (int i : {0, 1}) {
        OK(cudaGraphKernelNodeGetAttribute(nodes[i], cudaLaunchAttributePriority, &own.val));
        EXPECT_EQ(own.val.priority, i ? -3 : -1);
    }
    EXPECT_EQ(f.instantiate_and_run(), 12);
}

CASE(an_update_keeps_a_fills_rows_and_its_kind_of_memory) {
    Fixture f;
    char *device, *pinned;
    cudaGraphNode_t node;
    cudaGraphExecUpdateResultInfo info;
    OK(cudaMalloc(&device, 256));
    OK(cudaMallocHost(&pinned, 256));
    cudaMemsetParams first = {device, 16, 1, 1, 8, 2}, moved = {device + 64, 16, 2, 1, 8, 2};
    OK(cudaGraphAddMemsetNode(&node, f.graph, nullptr, 0, &first));
    f.add(f.graph, 1, {node});
    EXPECT_EQ(f.instantiate_and_run(), 1);
    OK(cudaGraphExecMemsetNodeSetParams(f.exec, node, &moved));
    for (cudaMemsetParams other : {cudaMemsetParams{device, 16, 1, 1, 8, 3}, cudaMemsetParams{pinned, 16, 1, 1, 8, 2}}) {
        REFUSED(cudaGraphExecMemsetNodeSetParams(f.exec, node, &other), cudaErrorInvalidValue);
        OK(cudaGraphMemsetNodeSetParams(node, &other));
        REFUSED(cudaGraphExecUpdate(f.exec, f.graph, &info), cudaErrorGraphExecUpdateFailure);
        EXPECT_EQ(info.result, cudaGraphExecUpdateErrorParametersChanged);
    }
    OK(cudaGraphDestroyNode(node));
    REFUSED(cudaGraphExecMemsetNodeSetParams(f.exec, node, &moved), cudaErrorInvalidValue);
}

CASE(what_a_capture_forbids) {
    Fixture f;
    void *memory;
    auto spoils = [&](auto call, cudaError_t error, cudaError_t at_end = cudaErrorStreamCaptureInvalidated) {
        f.begin();
        REFUSED(call(), error);
        REFUSED(cudaStreamEndCapture(f.stream, &f.graph), at_end);
        EXPECT_EQ(!f.graph, true);
    };
    spoils([&] { return cudaStreamSynchronize(f.stream); }, cudaErrorStreamCaptureUnsupported);
    spoils([&] { return cudaDeviceSynchronize(); }, cudaErrorStreamCaptureUnsupported);
    spoils([&] { return cudaMalloc(&memory, 4); }, cudaErrorStreamCaptureUnsupported);
    spoils([&] { return cudaMemsetAsync(f.log, 0, 8); }, cudaErrorStreamCaptureImplicit);
    OK(cudaEventRecord(f.event, f.other));
    spoils([&] { return cudaStreamWaitEvent(f.stream, f.event); }, cudaErrorStreamCaptureIsolation);
    spoils([&] { return cudaEventRecord(f.event, f.stream), cudaEventQuery(f.event); }, cudaErrorCapturedEvent);
    spoils([&] { return f.follow(f.other, f.stream), cudaStreamEndCapture(f.other, &f.graph); },
           cudaErrorStreamCaptureUnmatched);
    spoils([&] { return f.follow(f.other, f.stream), f.put(1, f.other), cudaSuccess; }, cudaSuccess,
           cudaErrorStreamCaptureUnjoined);
    REFUSED(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal), cudaErrorStreamCaptureUnsupported);
    REFUSED(cudaStreamEndCapture(f.stream, &f.graph), cudaErrorIllegalState);
    f.begin();
    std::thread([&] { REFUSED(cudaStreamEndCapture(f.stream, &f.graph), cudaErrorStreamCaptureWrongThread); }).join();
    OK(cudaStreamBeginCapture(f.other, cudaStreamCaptureModeRelaxed));
    OK(cudaMalloc(&memory, 4));
    OK(cudaStreamEndCapture(f.other, &f.graph));
    EXPECT_EQ(*f.log, 0);
}

CASE(children_events_and_user_objects) {
    Fixture f;
    static volatile bool is_destroyed;
    cudaGraph_t child, embedded;
    cudaGraphNode_t first = f.add(f.graph, 1), node, record;
    cudaUserObject_t object;
    OK(cudaGraphCreate(&child, 0));
    f.add(child, 3, {f.add(child, 2)});
    OK(cudaUserObjectCreate(&object, nullptr, [](void *) { is_destroyed = true; }, 1, cudaUserObjectNoDestructorSync));
    OK(cudaGraphRetainUserObject(child, object, 1, cudaGraphUserObjectMove));
    OK(cudaGraphAddChildGraphNode(&node, f.graph, &first, 1, child));
    OK(cudaGraphDestroy(child));
    OK(cudaGraphAddEventRecordNode(&record, f.graph, &node, 1, f.event));
    OK(cudaGraphChildGraphNodeGetGraph(node, &embedded));
    REFUSED(cudaGraphDestroy(embedded), cudaErrorInvalidValue);
    OK(cudaGraphInstantiate(&f.exec, f.graph));
    OK(cudaGraphDestroy(f.graph));

    volatile u32 *gate = zeros<u32>(1);
    DO(cuStreamWaitValue32, f.stream, (CUdeviceptr)gate, 1, CU_STREAM_WAIT_VALUE_EQ);
    OK(cudaGraphLaunch(f.exec, f.stream));
    OK(cudaGraphExecDestroy(f.exec));
    OK(cudaStreamWaitEvent(f.other, f.event));
    f.put(4, f.other);
    usleep(20000);
    EXPECT_EQ(is_destroyed || *f.log, false);
    *gate = 1;
    FINISH();
    EXPECT_EQ(*f.log, 1234);
    for (int i = 0; i < 5000 && !is_destroyed; i++) usleep(1000);
    EXPECT_EQ(is_destroyed, true);
}

CASE(memory_nodes) {
    Fixture f;
    u64 *kept, *brief, used;
    f.begin();
    OK(cudaMallocAsync(&kept, 8, f.stream));
    OK(cudaMallocAsync(&brief, 8, f.stream));
    OK(cudaMemsetAsync(brief, 0, 8, f.stream));
    append<<<1, 1, 0, f.stream>>>(brief, 6);
    OK(cudaMemcpyAsync(kept, brief, 8, cudaMemcpyDeviceToDevice, f.stream));
    OK(cudaFreeAsync(brief, f.stream));
    OK(cudaStreamEndCapture(f.stream, &f.graph));
    f.instantiate_and_run();
    OK(cudaMemcpy(&used, kept, 8, cudaMemcpyDeviceToHost));
    EXPECT_EQ(used, 6);
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
    EXPECT_EQ(used >= 8, true);
    REFUSED(cudaGraphLaunch(f.exec, f.stream), cudaErrorInvalidValue);
    REFUSED(cudaFree(brief), cudaErrorInvalidValue);
    OK(cudaFree(kept));
    f.run();
    cudaGraph_t clone;
    EXPECT_EQ(cudaGraphClone(&clone, f.graph) != cudaSuccess, true);
    OK(cudaGraphExecDestroy(f.exec));
    OK(cudaGraphInstantiate(&f.exec, f.graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
    f.run(), f.run();
    OK(cudaFreeAsync(kept, f.stream));
}

__global__ void set_while_below(cudaGraphConditionalHandle condition, u64 *log, u64 limit) {
    cudaGraphSetConditional(condition, *log < limit);
}

CASE(conditional_nodes) {
    Fixture f;
    cudaGraphNode_t node = f.add(f.graph, 1);
    cudaGraphConditionalHandle condition;
    auto add = [&](cudaGraphConditionalNodeType type, u32 size, u32 value) {
        OK(cudaGraphConditionalHandleCreate(&condition, f.graph, value, cudaGraphCondAssignDefault));
        cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
        parameters.conditional = {condition, type, size};
        cudaGraphNode_t before = node;
        OK(cudaGraphAddNode(&node, f.graph, &before, nullptr, 1, &parameters));
        return parameters.conditional.phGraph_out;
    };
    cudaGraph_t body = *add(cudaGraphCondTypeWhile, 1, 1);
    OK(cudaStreamBeginCaptureToGraph(f.stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    f.put(2, f.stream);
    set_while_below<<<1, 1, 0, f.stream>>>(condition, f.log, 1000);
    OK(cudaStreamEndCapture(f.stream, nullptr));
    cudaGraph_t *branches = add(cudaGraphCondTypeIf, 2, 0);
    f.add(branches[0], 3), f.add(branches[1], 4);
    branches = add(cudaGraphCondTypeSwitch, 3, 2);
    for (u32 i = 0; i < 3; i++) f.add(branches[i], 5 + i);
    f.add(*add(cudaGraphCondTypeIf, 1, 0), 8);
    EXPECT_EQ(f.instantiate_and_run(), 122247);
    EXPECT_EQ(f.run(), 122247);
}
