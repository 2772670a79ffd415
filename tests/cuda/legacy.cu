// The driver's deprecated calls, which PyCUDA makes.
// builds: optimised
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>

#include "check.h"

// Each thread stores its first two arguments' sum, the size of the shared memory and its own place.
const char PTX[] = R"(
.version 8.0
.target sm_80
.address_size 64
.entry note(.param .u32 whole, .param .f32 real, .param .u64 out) {
    .reg .u32 %whole, %place, %x;
    .reg .f32 %real;
    .reg .u64 %out;
    ld.param.u32 %whole, [whole];
    ld.param.f32 %real, [real];
    ld.param.u64 %out, [out];
    cvt.rni.u32.f32 %x, %real;
    add.u32 %whole, %whole, %x;
    mov.u32 %x, %dynamic_smem_size;
    add.u32 %whole, %whole, %x;
    mov.u32 %place, %ctaid.y;
    mov.u32 %x, %ctaid.x;
    mad.lo.u32 %place, %place, 2, %x;
    mov.u32 %x, %tid.z;
    mad.lo.u32 %place, %place, 4, %x;
    add.u32 %whole, %whole, %place;
    mad.wide.u32 %out, %place, 4, %out;
    st.global.u32 [%out], %whole;
    ret;
})";

CUcontext create_context() {
    CUcontext context;
    DO(cuInit, 0);
    DO(cuCtxCreate, &context, nullptr, 0, 0);
    return context;
}

CASE(a_function_keeps_its_launch) {
    create_context();
    CUmodule module;
    CUfunction note;
    CUdeviceptr out;
    CUstream stream;
    u32 results[24];
    DO(cuModuleLoadData, &module, PTX);
    DO(cuModuleGetFunction, &note, module, "note");
    DO(cuMemAlloc, &out, sizeof results);
    DO(cuMemsetD32, out, 0, 24);
    EXPECT_EQ(CU(cuLaunch, note), CUDA_ERROR_INVALID_VALUE);
    DO(cuFuncSetBlockShape, note, 1, 1, 4);
    DO(cuParamSeti, note, 0, 1000);
    DO(cuParamSetf, note, 4, 200.f);
    DO(cuParamSetv, note, 8, &out, sizeof out);
    DO(cuParamSetSize, note, 12);
    EXPECT_EQ(CU(cuLaunch, note), CUDA_ERROR_INVALID_VALUE);
    DO(cuParamSetSize, note, 16);

    DO(cuLaunch, note);
    DO(cuMemcpyDtoH, results, out, sizeof results);
    for (u32 i = 0; i < 24; i++) EXPECT_EQ(results[i], i < 4 ? 1200 + i : 0);

    DO(cuFuncSetSharedSize, note, 64);
    DO(cuLaunchGrid, note, 2, 3);
    DO(cuMemcpyDtoH, results, out, sizeof results);
    for (u32 i = 0; i < 24; i++) EXPECT_EQ(results[i], 1264 + i);

    // A launch takes the arguments as they are when it is made.
    DO(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    DO(cuParamSeti, note, 0, 5000);
    DO(cuLaunchGridAsync, note, 2, 1, stream);
    DO(cuParamSeti, note, 0, 7000);
    DO(cuStreamSynchronize, stream);
    DO(cuMemcpyDtoH, results, out, sizeof results);
    for (u32 i = 0; i < 24; i++) EXPECT_EQ(results[i], (i < 8 ? 5264 : 1264) + i);

    EXPECT_EQ(CU(cuParamSeti, note, -4, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuParamSeti, note, 32764, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuParamSetv, note, 0, nullptr, 4), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuFuncSetBlockShape, note, 0, 1, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuLaunchGrid, note, 1, -1), CUDA_ERROR_INVALID_VALUE);
    DO(cuFuncSetBlockShape, note, 1024, 2, 1);
    EXPECT_EQ(CU(cuLaunch, note), CUDA_ERROR_INVALID_VALUE);
    DO(cuModuleUnload, module);
    EXPECT_EQ(CU(cuFuncSetBlockShape, note, 1, 1, 1), CUDA_ERROR_INVALID_HANDLE);
}

CASE(a_context_lives_until_its_last_user_detaches) {
    CUcontext attached, created = create_context();
    CUdeviceptr buffer;
    EXPECT_EQ(CU(cuCtxAttach, &attached, 1), CUDA_ERROR_INVALID_VALUE);
    DO(cuCtxAttach, &attached, 0);
    EXPECT_EQ(attached == created, true);
    DO(cuCtxDetach, created);
    DO(cuMemAlloc, &buffer, 4);
    DO(cuCtxDetach, attached);
    EXPECT_EQ(CU(cuCtxAttach, &attached, 0), CUDA_ERROR_INVALID_CONTEXT);
}
