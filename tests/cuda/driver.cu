// The driver API.
#include <cuda.h>
#include <thread>

#include "check.h"

const char PTX[] = R"(
.version 8.0
.target sm_80
.address_size 64
.global .u32 base = 100;
.entry fill(.param .u8 small, .param .u64 out, .param .u32 step) {
    .reg .u32 %small, %step, %i, %x;
    .reg .u64 %out;
    ld.param.u8 %small, [small];
    ld.param.u64 %out, [out];
    ld.param.u32 %step, [step];
    ld.global.u32 %x, [base];
    mov.u32 %i, %tid.x;
    add.u32 %x, %x, %small;
    mad.lo.u32 %x, %i, %step, %x;
    mad.wide.u32 %out, %i, 4, %out;
    st.global.u32 [%out], %x;
    ret;
}
.entry unknown() {
    frobnicate.b32;
    ret;
})";

CUcontext create_context() {
    CUcontext context;
    DO(cuInit, 0);
    DO(cuCtxCreate, &context, nullptr, 0, 0);
    return context;
}

CUfunction load(const char *name, CUmodule *module) {
    CUfunction function;
    DO(cuModuleLoadData, module, PTX);
    DO(cuModuleGetFunction, &function, *module, name);
    return function;
}

CASE(device_queries) {
    int value;
    CUdevice device;
    char name[4] = "xxx";
    const char *text;
    size_t bytes, free_bytes, total_bytes;
    create_context();
    DO(cuDeviceGetCount, &value);
    EXPECT_EQ(value, 1);
    EXPECT_EQ(CU(cuDeviceGet, &device, 1), CUDA_ERROR_INVALID_DEVICE);
    DO(cuDeviceGet, &device, 0);
    DO(cuDeviceGetName, name, 3, device);
    EXPECT_EQ(strlen(name), 2);
    DO(cuDeviceGetAttribute, &value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 0));
    EXPECT_EQ(value, properties.major);
    DO(cuDeviceTotalMem, &bytes, device);
    DO(cuMemGetInfo, &free_bytes, &total_bytes);
    EXPECT_EQ(total_bytes, bytes);
#if CUDA_VERSION >= 13040
    size_t cliques = 1, filled = 1;
    CUcliqueInfo clique;
    DO(cuDeviceGetCliqueCount, &cliques, device);
    DO(cuDeviceGetCliqueInfo, &clique, &filled, device);
    EXPECT_EQ(cliques + filled, 0);
#endif
    CUdeviceptr buffer;
    DO(cuMemAlloc, &buffer, 1 << 20);
    DO(cuMemGetInfo, &bytes, &total_bytes);
    EXPECT_EQ(free_bytes - bytes >= 1 << 20, true);
    DO(cuGetErrorName, CUDA_ERROR_INVALID_HANDLE, &text);
    EXPECT_EQ(strcmp(text, "CUDA_ERROR_INVALID_HANDLE"), 0);
    EXPECT_EQ(CU(cuGetErrorString, (CUresult)1234, &text), CUDA_ERROR_INVALID_VALUE);
}

CASE(a_call_needs_a_current_context) {
    CUdeviceptr buffer;
    CUcontext primary, current;
    DO(cuInit, 0);
    EXPECT_EQ(CU(cuMemAlloc, &buffer, 4), CUDA_ERROR_INVALID_CONTEXT);
    DO(cuDevicePrimaryCtxRetain, &primary, 0);
    EXPECT_EQ(CU(cuMemAlloc, &buffer, 4), CUDA_ERROR_INVALID_CONTEXT);
    DO(cuCtxSetCurrent, primary);
    DO(cuMemAlloc, &buffer, 4);
    std::thread([&] { EXPECT_EQ(CU(cuMemFree, buffer), CUDA_ERROR_INVALID_CONTEXT); }).join();

    CUcontext created = create_context();
    DO(cuCtxGetCurrent, &current);
    EXPECT_EQ(current == created, true);
    DO(cuCtxDestroy, created);
    DO(cuCtxGetCurrent, &current);
    EXPECT_EQ(current == primary, true);
    EXPECT_EQ(CU(cuCtxSetCurrent, created), CUDA_ERROR_INVALID_CONTEXT);
    DO(cuMemFree, buffer);
}

CASE(launches_with_both_forms_of_arguments) {
    create_context();
    CUmodule module;
    CUfunction fill = load("fill", &module);
    struct {
        u8 small = 7;
        CUdeviceptr out;
        u32 step = 10;
    } packed;
    u32 results[3], base = 200;
    DO(cuMemAlloc, &packed.out, sizeof results);
    void *pointers[] = {&packed.small, &packed.out, &packed.step};
    DO(cuLaunchKernel, fill, 1, 1, 1, 3, 1, 1, 0, nullptr, pointers, nullptr);
    DO(cuMemcpyDtoH, results, packed.out, sizeof results);
    EXPECT_EQ(results[2], 127);

    CUdeviceptr variable;
    CUstream stream;
    size_t size = sizeof packed;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
    DO(cuModuleGetGlobal, &variable, nullptr, module, "base");
    DO(cuMemcpyHtoD, variable, &base, 4);
    DO(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    DO(cuLaunchKernel, fill, 1, 1, 1, 3, 1, 1, 0, stream, nullptr, extra);
    DO(cuStreamSynchronize, stream);
    // The two APIs share one device.
    OK(cudaMemcpy(results, (void *)packed.out, sizeof results, cudaMemcpyDeviceToHost));
    EXPECT_EQ(results[2], 227);

    auto launch = [&](u32 threads, void **pointers, void **extra) {
        return CU(cuLaunchKernel, fill, 1, 1, 1, threads, 1, 1, 0, nullptr, pointers, extra);
    };
    EXPECT_EQ(launch(1025, pointers, nullptr), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(launch(1, pointers, extra), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(launch(1, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
    size = 18; // Only the last parameter may be cut short.
    OK(launch(1, nullptr, extra));
    size = 16;
    EXPECT_EQ(launch(1, nullptr, extra), CUDA_ERROR_INVALID_VALUE);
    DO(cuModuleUnload, module);
    EXPECT_EQ(launch(1, pointers, nullptr), CUDA_ERROR_INVALID_HANDLE);
    OK(cudaGetLastError());
}

CASE(copies_and_fills) {
    create_context();
    CUdeviceptr first, second;
    u32 words[4];
    DO(cuMemAlloc, &first, 16);
    DO(cuMemAlloc, &second, 16);
    DO(cuMemsetD32, first, 0x01020304, 4);
    DO(cuMemsetD16, first + 6, 0xaabb, 2);
    DO(cuMemsetD8Async, first + 15, 0xcc, 1, nullptr);
    DO(cuMemcpyDtoD, second, first, 16);
    DO(cuMemcpyDtoHAsync, words, second, 16, nullptr);
    DO(cuCtxSynchronize);
    u32 expected[] = {0x01020304, 0xaabb0304, 0x0102aabb, 0xcc020304};
    EXPECT_EQ(memcmp(words, expected, 16), 0);
    EXPECT_EQ(CU(cuMemsetD32, first + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemsetD32, first, 0, 5), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemAlloc, &first, 0), CUDA_ERROR_INVALID_VALUE);
}

CASE(bad_modules_and_faults) {
    CUcontext context = create_context();
    CUmodule module;
    EXPECT_EQ(CU(cuModuleLoadData, &module, ".version 8.0 nonsense"), CUDA_ERROR_INVALID_PTX);
    CUfunction unknown = load("unknown", &module), fill;
    EXPECT_EQ(CU(cuModuleGetFunction, &fill, module, "absent"), CUDA_ERROR_NOT_FOUND);
    int threads;
    DO(cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, unknown);
    EXPECT_EQ(threads, 1024);
    EXPECT_EQ(CU(cuLaunchKernel, unknown, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_PTX);

    u64 zero = 0;
    void *pointers[] = {&zero, &zero, &zero};
    DO(cuModuleGetFunction, &fill, module, "fill");
    DO(cuLaunchKernel, fill, 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr);
    for (int i = 0; i < 2; i++) EXPECT_EQ(CU(cuCtxSynchronize), CUDA_ERROR_ILLEGAL_ADDRESS);
    DO(cuCtxDestroy, context);
    create_context();
    DO(cuCtxSynchronize);
}
