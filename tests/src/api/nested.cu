// Launches from the device.
#include "check.h"

__global__ void append(u64 *log, u32 digit) { *log = *log * 10 + digit; }

__global__ void middle(u64 *log) {
    *log = 2;
    append<<<1, 1>>>(log, 3);
}

__global__ void top(u64 *log) {
    *log = 1;
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(log, 5);
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    middle<<<1, 1, 0, stream>>>(log + 1);
    append<<<1, 1, 0, stream>>>(log, 4);
    cudaMemsetAsync(log + 2, 1, 2, stream);
    cudaMemcpyAsync(log + 3, log, 8, cudaMemcpyDeviceToDevice, stream);
    cudaStreamDestroy(stream);
}

__global__ void tree(u32 *count, u32 depth) {
    atomicAdd(count, 1);
    if (depth) tree<<<dim3(1, 2), 2>>>(count, depth - 1);
}

__global__ void bad_shapes(u32 *errors) {
    tree<<<threadIdx.x != 1, threadIdx.x == 2 ? 1025 : 1>>>(errors + 6, 0);
    errors[threadIdx.x] = cudaGetLastError();
    errors[threadIdx.x + 3] = cudaPeekAtLastError();
}

CASE(children_finish_before_the_next_kernel) {
    u64 *log = zeros<u64>(4);
    top<<<1, 1>>>(log);
    append<<<1, 1>>>(log, 6);
    FINISH();
    EXPECT_EQ(log[0], 1456);
    EXPECT_EQ(log[1], 23);
    EXPECT_EQ(log[2], 0x101);
    EXPECT_EQ(log[3], 14);
}

CASE(every_thread_can_launch) {
    u32 *count = zeros<u32>(1);
    tree<<<1, 3>>>(count, 3);
    FINISH();
    EXPECT_EQ(*count, 3 * (1 + 4 + 16 + 64));
}

CASE(a_bad_launch_is_its_threads_error) {
    u32 *errors = zeros<u32>(7), bad = cudaErrorInvalidConfiguration, expected[] = {0, bad, bad, 0, 0, 0, 1};
    bad_shapes<<<1, 3>>>(errors);
    FINISH();
    EXPECT_EQ(memcmp(errors, expected, sizeof expected), 0);
}

// Each round reads what the next block wrote in the round before.
__global__ void rotate(u32 *values) {
    u32 count = gridDim.x * blockDim.x, own = blockIdx.x * blockDim.x + threadIdx.x;
    for (u32 round = 0; round < 3; round++) {
        values[round % 2 * count + own] = round ? values[(round + 1) % 2 * count + (own + blockDim.x) % count] : own;
        cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
    }
}

CASE(the_device_runtime_synchronises_a_grid) {
    u32 *values = zeros<u32>(2 * 9 * 40);
    void *arguments[] = {&values};
    OK(cudaLaunchCooperativeKernel((void *)rotate, 9, 40, arguments));
    FINISH();
    for (u32 i = 0; i < 9 * 40; i++) EXPECT_EQ(values[i], (i + 2 * 40) % (9 * 40));
}

__global__ void roomy(u32 *result) {
    extern __shared__ u32 words[];
    words[15000] = 5;
    *result = ((volatile u32 *)words)[15000];
}

__global__ void launch_roomy(u32 *result) { roomy<<<1, 1, 60004>>>(result); }

CASE(a_child_has_the_attributes_that_the_host_set) {
    u32 *result = zeros<u32>(1);
    OK(cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 60004));
    launch_roomy<<<1, 1>>>(result);
    FINISH();
    EXPECT_EQ(*result, 5);
}

// Not on a GPU: only ptxrun starts a child too late to tell its parent.
CASE(a_child_that_does_not_fit_is_a_fault) {
    launch_roomy<<<1, 1>>>(zeros<u32>(1));
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}
