// Copies, fills, graphs and access rights.
#include <cuda.h>

#include "planted.h"

cudaStream_t stream() {
    cudaStream_t made;
    OK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
}

// The fill that clears it has ended, so that any stream may use it.
u32 *ready(size_t count) {
    u32 *buffer = cleared(count);
    FINISH();
    return buffer;
}

__global__ void number(u32 *out, u32 count) {
    if (T < count) out[T] = T;
}
__global__ void copy_each(u32 *to, const u32 *from) { to[T] = from[T]; }

CASE(result_is_copied_on_another_stream) {
    u32 *out = ready(32), host[32];
    cudaStream_t own = stream();
    number<<<1, 32, 0, own>>>(out, 32);
    if (!planted()) OK(cudaStreamSynchronize(own));
    OK(cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost));  // reported: race
}

CASE(input_is_uploaded_on_another_stream) {
    u32 *in = ready(32), *out = ready(32), host[32] = {};
    cudaStream_t own = stream();
    OK(cudaMemcpyAsync(in, host, sizeof host, cudaMemcpyHostToDevice, own));  // reported: race
    copy_each<<<1, 32, 0, planted() ? stream() : own>>>(out, in);
    FINISH();
}

CASE(input_is_cleared_while_it_is_read) {
    u32 *in = ready(64), *out = ready(32);
    copy_each<<<1, 32, 0, stream()>>>(out, in);
    OK(cudaMemsetAsync(in + 32 - planted(), 1, 128, stream()));  // reported: race
    FINISH();
}

CASE(copy_races_with_a_fill) {
    u32 *from = ready(32), *to = ready(32);
    cudaStream_t own = stream();
        number<<<1, 32, 0, own>>>(ready(32), 32);
    OK(cudaMemsetAsync(from, 1, 128, own));
    OK(cudaMemcpyAsync(to, from, 128, cudaMemcpyDeviceToDevice, planted() ? stream() : own));  // reported: race
    FINISH();
}

__global__ void await_flag(u32 *out, const u32 *data, volatile u32 *flag) {
    while (*flag == 0) {}
    __threadfence();
    *out = *data;
}
CASE(flag_is_copied_before_its_data) {
    u32 *out = ready(1), *data = ready(1), *flag = ready(1);
    cudaStream_t own = stream();
    if (!planted()) OK(cudaMemsetAsync(data, 1, 4, own));
    OK(cudaMemsetAsync(flag, 1, 4, own));
    if (planted()) OK(cudaMemsetAsync(data, 1, 4, own));  // reported: race
    await_flag<<<1, 1, 0, stream()>>>(out, data, flag);
    FINISH();
}

__global__ void add(u32 *to, const u32 *a, const u32 *b) { to[T] = a[T] + b[T]; }  // reported: race
CASE(branch_of_a_graph_is_joined_too_late) {
    u32 *a = ready(32), *b = ready(32), *out = ready(32);
    cudaStream_t trunk = stream(), branch = stream();
    cudaEvent_t fork, join;
    OK(cudaEventCreate(&fork));
    OK(cudaEventCreate(&join));
    OK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    OK(cudaEventRecord(fork, trunk));
    OK(cudaStreamWaitEvent(branch, fork));
    number<<<1, 32, 0, trunk>>>(a, 32);
    number<<<1, 32, 0, branch>>>(b, 32);
    OK(cudaEventRecord(join, branch));
    if (!planted()) OK(cudaStreamWaitEvent(trunk, join));
    add<<<1, 32, 0, trunk>>>(out, a, b);
    OK(cudaStreamWaitEvent(trunk, join));
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamEndCapture(trunk, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    for (int round = 0; round < 2; round++) OK(cudaGraphLaunch(executable, trunk));
    FINISH();
}

CASE(last_element_of_the_output_is_not_written) {
    u32 *out = unwritten(64), host[64];
    number<<<1, 64>>>(out, 64 - planted());
    OK(cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost));  // reported: uninitialised
}

struct Padded {
    char tag;
    double value;
    int count;
};
__global__ void describe(Padded *out) { out[T].tag = 1, out[T].value = 2, out[T].count = 3; }
CASE(padding_is_no_unwritten_output) {
    Padded *out = unwritten<Padded>(64), *pinned;
    OK(cudaMallocHost(&pinned, 64 * sizeof(Padded)));
    describe<<<1, 64 - planted()>>>(out);
    OK(cudaMemcpyAsync(pinned, out, sizeof(Padded), cudaMemcpyDeviceToHost));
    OK(cudaMemcpyAsync(pinned, out, 64 * sizeof(Padded), cudaMemcpyDeviceToHost));  // reported: uninitialised
    FINISH();
}

__global__ void append(Padded *list, u32 *count) {
    Padded &entry = list[atomicAdd(count, 1)];
    entry.tag = 1, entry.value = 2, entry.count = 3;
}
CASE(spare_room_of_a_list_is_no_unwritten_output) {
    Padded *list = unwritten<Padded>(64), host[64];
    append<<<1, 32>>>(list + planted(), cleared(1));
    OK(cudaMemcpy(host, list, sizeof host, cudaMemcpyDeviceToHost));  // reported: uninitialised
}

__global__ void touch(u32 *memory) { *memory = 1; }  // reported: permission
CASE(peer_access_is_not_enabled) {
    u32 *far = ready(1);
    OK(cudaSetDevice(1));
    OK(cudaDeviceEnablePeerAccess(0, 0));
    if (planted()) OK(cudaDeviceDisablePeerAccess(0));
    touch<<<1, 1>>>(far);
    FINISH();
}

__global__ void touch_pool(u32 *memory) { *memory = 1; }  // reported: permission
CASE(peer_access_does_not_open_a_pool) {
    u32 *far;
    cudaMemPool_t pool;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMallocAsync(&far, 4, 0));
    FINISH();
    cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
    if (!planted()) OK(cudaMemPoolSetAccess(pool, &access, 1));
    OK(cudaSetDevice(1));
    OK(cudaDeviceEnablePeerAccess(0, 0));
    touch_pool<<<1, 1>>>(far);
    FINISH();
}

__global__ void touch_mapping(u32 *memory) { memory[1] = memory[0]; }  // reported: permission
CASE(mapping_is_read_only) {
    FINISH();
    size_t bytes = 2 << 20;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, planted() ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages;
    CUdeviceptr address;
    DO(cuMemCreate, &pages, bytes, &properties, 0);
    DO(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    DO(cuMemMap, address, bytes, 0, pages, 0);
    DO(cuMemSetAccess, address, bytes, &access, 1);
    touch_mapping<<<1, 1>>>((u32 *)address);
    FINISH();
}
