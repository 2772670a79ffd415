// Surfaces, and the driver's texture and surface references.
// builds: optimised
#include <cuda.h>

#include "images.h"

constexpr u32 SURFACE = cudaArraySurfaceLoadStore;

CASE(every_geometry) {
    cudaArray_t arrays[] = {array_of<int>({4}, SURFACE), array_of<int>({4, 3}, SURFACE), array_of<int>({4, 3, 2}, SURFACE),
                            array_of<int>({4, 0, 2}, SURFACE | cudaArrayLayered),
                            array_of<int>({4, 3, 2}, SURFACE | cudaArrayLayered),
                            array_of<int>({4, 4, 6}, SURFACE | cudaArrayCubemap),
                            array_of<int>({4, 4, 12}, SURFACE | cudaArrayCubemap | cudaArrayLayered)};
    for (int shape = 0; shape < 7; shape++) {
        auto surface = surface_of(arrays[shape]);
        auto before = contents<int>(arrays[shape]);
        int height = shape == 0 || shape == 3 ? 1 : shape < 5 ? 3 : 4;
        launch(1, before.size(), [=] __device__(u32 i, u32) {
            int x = 4 * (i % 4), y = i / 4 % height, z = i / 4 / height;
            switch (shape) {
            case 0: return surf1Dwrite(~surf1Dread<int>(surface, x), surface, x);
            case 1: return surf2Dwrite(~surf2Dread<int>(surface, x, y), surface, x, y);
            case 2: return surf3Dwrite(~surf3Dread<int>(surface, x, y, z), surface, x, y, z);
            case 3: return surf1DLayeredwrite(~surf1DLayeredread<int>(surface, x, z), surface, x, z);
            case 4: return surf2DLayeredwrite(~surf2DLayeredread<int>(surface, x, y, z), surface, x, y, z);
            case 5: return surfCubemapwrite(~surfCubemapread<int>(surface, x, y, z), surface, x, y, z);
            case 6: return surfCubemapLayeredwrite(~surfCubemapLayeredread<int>(surface, x, y, z), surface, x, y, z);
            }
        });
        auto after = contents<int>(arrays[shape]);
        for (size_t i = 0; i < before.size(); i++) EXPECT_EQ(after[i], ~before[i]);
    }
}

// Swaps the two rows of a surface of bytes, a `T` at a time.
template <class T> void swap_rows() {
    auto array = array_of<u8>({32, 2}, SURFACE, [](int x, int y, int) { return 200 * y + x; });
    auto surface = surface_of(array);
    launch(1, 32 / sizeof(T), [=] __device__(u32 i, u32) {
        int x = i * sizeof(T);
        T upper = surf2Dread<T>(surface, x, 0), lower = surf2Dread<T>(surface, x, 1);
        surf2Dwrite(lower, surface, x, 0), surf2Dwrite(upper, surface, x, 1);
    });
    auto after = contents<u8>(array);
    for (int i = 0; i < 64; i++) EXPECT_EQ(after[i], i < 32 ? 200 + i : i - 32);
}

CASE(every_size) {
    swap_rows<char>(), swap_rows<char2>(), swap_rows<uchar4>(), swap_rows<short>(), swap_rows<short4>();
    swap_rows<float2>(), swap_rows<int4>(), swap_rows<s64>(), swap_rows<ulonglong2>();
}

CASE(boundaries) {
    auto array = array_of<int>({3, 2}, SURFACE, [](int x, int y, int) { return 1 + place(x, y, 0); });
    auto surface = surface_of(array);
    auto seen = ON_DEVICE(int2, 20, int2{surf2Dread<int>(surface, i % 5 * 4 - 4, i / 5 - 1, cudaBoundaryModeClamp),
                                        surf2Dread<int>(surface, i % 5 * 4 - 4, i / 5 - 1, cudaBoundaryModeZero)});
    for (int i = 0; i < 20; i++) {
        int x = std::clamp(i % 5 - 1, 0, 2), y = std::clamp(i / 5 - 1, 0, 1);
        EXPECT_EQ(seen[i].x, 1 + place(x, y, 0));
        EXPECT_EQ(seen[i].y, x == i % 5 - 1 && y == i / 5 - 1 ? seen[i].x : 0);
    }
    launch(1, 1, [=] __device__(u32, u32) {
        surf2Dwrite(77, surface, 400, -9, cudaBoundaryModeClamp);
        surf2Dwrite(88, surface, 12, 0, cudaBoundaryModeZero);
    });
    EXPECT_EQ((contents<int>(array) == std::vector<int>{1, 2, 77, 11, 12, 13}), true);
}

__global__ void store(cudaSurfaceObject_t surface, int x, int y) { surf2Dwrite(1, surface, x, y); }

CASE(traps) {
    struct { int x, y; cudaError_t error; } mistakes[] = {
        {12, 0, cudaErrorIllegalAddress}, {0, -1, cudaErrorIllegalAddress}, {2, 0, cudaErrorMisalignedAddress}};
    for (auto [x, y, error] : mistakes) {
        store<<<1, 1>>>(surface_of(array_of<int>({3, 2}, SURFACE)), x, y);
        EXPECT_EQ(cudaDeviceSynchronize(), error);
        OK(cudaDeviceReset());
    }
}

#define ON_SURFACE(text, surface, value) asm volatile(text ::"l"(surface), "r"(value) : "memory")

CASE(reductions) {
    auto array = array_of<int>({8}, SURFACE, [](int x, int, int) { return x == 3 ? -1 : 0; });
    auto surface = surface_of(array);
    launch(8, 64, [=] __device__(u32 thread, u32) {
        ON_SURFACE("sured.b.add.1d.u32.trap [%0, {0}], %1;", surface, thread);
        ON_SURFACE("sured.b.max.1d.u32.trap [%0, {4}], %1;", surface, thread - 9);
        ON_SURFACE("sured.b.or.1d.b32.trap [%0, {8}], %1;", surface, thread << 4);
        ON_SURFACE("sured.b.and.1d.b32.trap [%0, {12}], %1;", surface, ~thread);
        // By texel, and signed because the surface is.
        ON_SURFACE("sured.p.min.1d.b32.trap [%0, {4}], %1;", surface, thread - 9);
        ON_SURFACE("sured.b.add.1d.s32.zero [%0, {32}], %1;", surface, 1);
        asm volatile("sured.b.add.1d.u64.trap [%0, {24}], %1;" ::"l"(surface), "l"(1ull << 31) : "memory");
    });
    EXPECT_EQ((contents<int>(array) == std::vector<int>{8 * 2016, -1, 0x3f0, ~63, -9, 0, 0, 256}), true);
}

template <class T> T formatted(cudaChannelFormatDesc format, float4 bits) {
    auto array = array_of<T>({2, 2}, SURFACE, [](int, int, int) { return T{}; }, format);
    auto surface = surface_of(array);
    launch(1, 1, [=] __device__(u32, u32) {
        asm volatile("sust.p.2d.v4.b32.trap [%0, {1, 1}], {%1, %2, %3, %4};" ::"l"(surface), "f"(bits.x), "f"(bits.y),
                     "f"(bits.z), "f"(bits.w) : "memory");
    });
    return contents<T>(array)[3];
}

CASE(formatted_stores) {
    float4 colour{.2f, -3, 1.5f, 1};
    EXPECT_EQ(formatted<u32>(cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X4>(), colour), 0xffff0033);
    EXPECT_EQ(formatted<u16>(cudaCreateChannelDesc<cudaChannelFormatKindSignedNormalized8X2>(), colour), 0x8119);
    EXPECT_EQ(formatted<u32>(cudaCreateChannelDescHalf2(), colour), 0xc2003266);
    // Halves are rounded toward zero.
    EXPECT_EQ(formatted<u32>(cudaCreateChannelDescHalf2(), float4{1.9999f, -1e9f}), 0xfbff3fff);
    EXPECT_FLOAT(formatted<float4>(cudaCreateChannelDesc<float4>(), colour).z, 1.5);
    int4 integers{-5, 300, -300, 7};
    memcpy(&colour, &integers, sizeof colour);
    EXPECT_EQ(formatted<u32>(cudaCreateChannelDesc<char4>(), colour), 0x07807ffb);
}

CASE(queries) {
    auto volume = surface_of(array_of<short>({5, 4, 3}, SURFACE));
    auto layers = surface_of(array_of<float>({5, 0, 7}, SURFACE | cudaArrayLayered));
    auto seen = on_device<u32>(6, [=] __device__(int i) {
        u32 answers[] = {QUERY("suq.width", volume), QUERY("suq.height", volume), QUERY("suq.depth", volume),
                         QUERY("suq.array_size", volume), QUERY("suq.array_size", layers),
                         QUERY("suq.memory_layout", layers)};
        return answers[i];
    });
    EXPECT_EQ((seen == std::vector<u32>{5, 4, 3, 0, 7, 0}), true);
}

const char REFERENCES[] = R"(
.version 8.0
.target sm_80
.address_size 64
.global .texref plane, line;
.global .surfref target;
.global .u64 ordinary;
.entry add(.param .u32 slot) {
    .reg .f32 %a<4>, %b<4>;
    .reg .u32 %slot;
    .reg .u64 %line;
    ld.param.u32 %slot, [slot];
    tex.2d.v4.f32.f32 {%a0, %a1, %a2, %a3}, [plane, {2.0, 1.5}];
    mov.u64 %line, line;
    tex.1d.v4.f32.s32 {%b0, %b1, %b2, %b3}, [%line, {%slot}];
    add.f32 %a0, %a0, %b0;
    sust.p.1d.b32.trap [target, {%slot}], %a0;
    ret;
})";

CASE(references) {
    auto input = array_of<float>({4, 2}), output = array_of<float>({3}, SURFACE);
    float *thousands = zeros<float>(3);
    for (int i = 0; i < 3; i++) thousands[i] = 1000 * i;
    CUmodule module;
    CUfunction add;
    CUtexref plane, line;
    CUsurfref target;
    DO(cuModuleLoadData, &module, REFERENCES);
    DO(cuModuleGetFunction, &add, module, "add");
    EXPECT_EQ(CU(cuModuleGetTexRef, &plane, module, "ordinary"), CUDA_ERROR_NOT_FOUND);
    EXPECT_EQ(CU(cuModuleGetTexRef, &plane, module, "target"), CUDA_ERROR_NOT_FOUND);
    DO(cuModuleGetTexRef, &plane, module, "plane");
    DO(cuModuleGetTexRef, &line, module, "line");
    DO(cuModuleGetSurfRef, &target, module, "target");
    DO(cuTexRefSetArray, plane, (CUarray)input, CU_TRSA_OVERRIDE_FORMAT);
    DO(cuTexRefSetFormat, line, CU_AD_FORMAT_FLOAT, 1);
    DO(cuTexRefSetAddress, nullptr, line, (CUdeviceptr)thousands, 12);
    EXPECT_EQ(CU(cuSurfRefSetArray, target, (CUarray)input, 0), CUDA_ERROR_INVALID_VALUE);
    DO(cuSurfRefSetArray, target, (CUarray)output, 0);
    // Each launch has the settings of its own time.
    for (int slot = 0; slot < 3; slot++) {
        void *arguments[] = {&slot};
        DO(cuTexRefSetFilterMode, plane, slot == 1 ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT);
        DO(cuLaunchKernel, add, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    }
    EXPECT_EQ((contents<float>(output) == std::vector<float>{12, 1011.5, 2012}), true);

    CUarray array;
    CUdeviceptr address;
    CUaddress_mode mode;
    DO(cuTexRefGetArray, &array, plane), EXPECT_EQ(array == (CUarray)input, true);
    DO(cuSurfRefGetArray, &array, target), EXPECT_EQ(array == (CUarray)output, true);
    DO(cuTexRefGetAddress, &address, line), EXPECT_EQ(address, (CUdeviceptr)thousands);
    EXPECT_EQ(CU(cuTexRefGetAddress, &address, plane), CUDA_ERROR_INVALID_VALUE);
    DO(cuTexRefSetAddressMode, plane, 1, CU_TR_ADDRESS_MODE_MIRROR);
    DO(cuTexRefGetAddressMode, &mode, plane, 1), EXPECT_EQ(mode, CU_TR_ADDRESS_MODE_MIRROR);
    DO(cuModuleUnload, module);
    EXPECT_EQ(CU(cuTexRefSetFlags, plane, 0), CUDA_ERROR_INVALID_HANDLE);
}

const char SAMPLERS[] = R"(
.version 8.0
.target sm_80, texmode_independent
.address_size 64
.global .texref line;
.global .samplerref smooth = { filter_mode = linear, addr_mode_0 = clamp_ogl, force_unnormalized_coords = 1 };
.global .samplerref repeating = { filter_mode = nearest, addr_mode_0 = wrap };
.entry sample(.param .u64 out) {
    .reg .f32 %a<4>, %b<4>;
    .reg .u64 %out;
    ld.param.u64 %out, [out];
    tex.1d.v4.f32.f32 {%a0, %a1, %a2, %a3}, [line, smooth, {9.0}];
    tex.1d.v4.f32.f32 {%b0, %b1, %b2, %b3}, [line, repeating, {1.6}];
    st.global.v2.f32 [%out], {%a0, %b0};
    ret;
})";

CASE(separate_samplers) {
    float *results = zeros<float>(2);
    void *arguments[] = {&results};
    CUmodule module;
    CUfunction sample;
    CUtexref line;
    DO(cuModuleLoadData, &module, SAMPLERS);
    DO(cuModuleGetFunction, &sample, module, "sample");
    DO(cuModuleGetTexRef, &line, module, "line");
    DO(cuTexRefSetFlags, line, CU_TRSF_NORMALIZED_COORDINATES);
    DO(cuTexRefSetArray, line, (CUarray)array_of<float>({4}), CU_TRSA_OVERRIDE_FORMAT);
    DO(cuLaunchKernel, sample, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    FINISH();
    EXPECT_FLOAT(results[0], 1.5), EXPECT_FLOAT(results[1], 2);
}
