// Texture fetches, against the formulas of the CUDA programming guide.
// builds: optimised
#include "images.h"

constexpr auto POINT = cudaFilterModePoint, LINEAR = cudaFilterModeLinear;
constexpr auto WRAP = cudaAddressModeWrap, CLAMP = cudaAddressModeClamp, MIRROR = cudaAddressModeMirror,
               BORDER = cudaAddressModeBorder;

CASE(address_modes) {
    // Texels -4 to 7 of a row of three. The border is 9.
    struct { cudaTextureAddressMode mode; bool normalized; const char *texels; } rows[] = {
        {CLAMP, false, "000001222222"}, {BORDER, false, "999901299999"}, {WRAP, false, "000001222222"},
        {CLAMP, true, "000001222222"},  {BORDER, true, "999901299999"},  {WRAP, true, "201201201201"},
        {MIRROR, true, "221001221001"}, {MIRROR, false, "000001222222"},
    };
    auto line = array_of<float>({3});
    auto column = array_of<float>({1, 3}, 0, [](int, int y, int) { return y; });
    auto pillar = array_of<float>({1, 1, 3}, 0, [](int, int, int z) { return z; });
    for (auto row : rows)
        for (auto filter : {POINT, LINEAR}) {
            auto settings = sampling(filter, row.mode, row.normalized);
            settings.borderColor[0] = 9;
            auto x = texture_of(line, settings), y = texture_of(column, settings), z = texture_of(pillar, settings);
            float scale = row.normalized ? 1.f / 3 : 1;
            auto seen = on_device<float3>(11, [=] __device__(int i) {
                float at = (i - 3.25f) * scale;
                return float3{tex1D<float>(x, at), tex2D<float>(y, .5f, at), tex3D<float>(z, .5f, .5f, at)};
            });
            for (int i = 0; i < 11; i++) {
                float here = row.texels[i] - '0', next = row.texels[i + 1] - '0';
                float expected = filter == POINT ? here : .75 * here + .25 * next;
                EXPECT_FLOAT(seen[i].y, expected), EXPECT_FLOAT(seen[i].z, expected);
                // A 1D texture is read at the upper edge of its row.
                EXPECT_FLOAT(seen[i].x, filter == LINEAR && row.mode == BORDER ? (expected + 9) / 2 : expected);
            }
        }
}

CASE(fixed_point_weights) {
    auto ramp = texture_of(array_of<float>({2}), sampling(LINEAR));
    auto seen = ON_DEVICE(float, 1024, tex1D<float>(ramp, .5f + i / 1024.f));
    for (int i = 0; i < 1024; i++) EXPECT_FLOAT(seen[i], (i + 2) / 4 / 256.);

    // The product of two fractions has eight bits too.
    auto corner = texture_of(array_of<float>({2, 2}, 0, [](int x, int y, int) { return x * y; }), sampling(LINEAR));
    seen = ON_DEVICE(float, 1024, tex2D<float>(corner, .5f + i % 32 / 32.f, .5f + i / 32 / 32.f));
    for (int i = 0; i < 1024; i++) EXPECT_FLOAT(seen[i], (i % 32 * (i / 32) + 2) / 4 / 256.);

    auto volume = texture_of(array_of<float>({4, 3, 2}), sampling(LINEAR));
    seen = ON_DEVICE(float, 64, tex3D<float>(volume, 1.5f + i % 4 / 4.f, 1 + i / 4 % 4 / 4.f, .5f + i / 16 / 4.f));
    for (int i = 0; i < 64; i++) EXPECT_FLOAT(seen[i], 6 + place(i % 4, i / 4 % 4, i / 16) / 4.);

    auto spike = array_of<float>({2}, 0, [](int x, int, int) { return x ? INFINITY : 3; });
    auto beside = texture_of(spike, sampling(LINEAR));
    EXPECT_FLOAT(ON_DEVICE(float, 1, tex1D<float>(beside, .5f))[0], 3);
}

CASE(extreme_coordinates) {
    auto array = array_of<float>({4, 4}, 0, [](int x, int y, int) { return 1 + x + y; });
    for (auto mode : {WRAP, CLAMP, MIRROR})
        for (auto filter : {POINT, LINEAR}) {
            auto texture = texture_of(array, sampling(filter, mode, true));
            auto seen = on_device<float>(36, [=] __device__(int i) {
                float far[] = {NAN, INFINITY, -INFINITY, 3e38f, -1e12f, 5e9f};
                return tex2D<float>(texture, far[i % 6], far[i / 6]);
            });
            for (float value : seen) EXPECT_NEAR(value, 4, 3);
        }
}

template <class Read, class T> Read first_texel(T texel, cudaTextureDesc settings, cudaChannelFormatDesc format) {
    auto texture = texture_of(array_of<T>({1}, 0, [=](int, int, int) { return texel; }, format), settings);
    return ON_DEVICE(Read, 1, tex1D<Read>(texture, 0.5f))[0];
}

CASE(formats) {
    auto plain = sampling(), normalized = plain;
    normalized.readMode = cudaReadModeNormalizedFloat;
    EXPECT_EQ(first_texel<char2>(char2{1, -5}, plain, cudaCreateChannelDesc<char2>()).y, -5);
    EXPECT_EQ(first_texel<int>(short(-300), plain, cudaCreateChannelDesc<short>()), -300);
    EXPECT_EQ(first_texel<uint4>(uint4{1, 2, 3, ~0u}, plain, cudaCreateChannelDesc<uint4>()).w, ~0u);
    EXPECT_FLOAT(first_texel<float2>(0xc1003c00, plain, cudaCreateChannelDescHalf2()).y, -2.5);
    EXPECT_FLOAT(first_texel<float>(u16(13107), normalized, cudaCreateChannelDesc<u16>()), .2f);
    float4 seen = first_texel<float4>(char4{-128, -127, 0, 127}, normalized, cudaCreateChannelDesc<char4>());
    EXPECT_EQ(seen.x == -1 && seen.y == -1 && seen.z == 0 && seen.w == 1, true);
    EXPECT_FLOAT(first_texel<float2>(uchar2{0, 51}, normalized, cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X2>()).y, .2f);
    seen = first_texel<float4>(1023u << 10 | 1u << 30, normalized, cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized1010102>());
    EXPECT_EQ(seen.x == 0 && seen.y == 1 && seen.z == 0 && seen.w == 1.f / 3, true);

    auto srgb = normalized;
    srgb.sRGB = 1;
    seen = first_texel<float4>(uchar4{10, 128, 255, 51}, srgb, cudaCreateChannelDesc<uchar4>());
    EXPECT_NEAR(seen.x, .003035, 1e-4), EXPECT_NEAR(seen.y, .21586, 1e-3);
    EXPECT_FLOAT(seen.z, 1), EXPECT_FLOAT(seen.w, .2f);

    // Normalized integers are filtered with 16 bits.
    normalized.filterMode = LINEAR;
    auto shorts = texture_of(array_of<u16>({2}, 0, [](int x, int, int) { return 10 + x; }), normalized);
    EXPECT_FLOAT(ON_DEVICE(float, 1, tex1D<float>(shorts, 1.25f))[0], 11.f / 65535);
}

// These rules and figures were recorded on an RTX 3060 by the pantheongpu/pantheonsim project.
template <class T> u32 blend(T left, T right, int weight, cudaTextureDesc settings = sampling(LINEAR),
                             cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
    auto pair = texture_of(array_of<T>({2}, 0, [=](int x, int, int) { return x ? right : left; }, format), settings);
    return ON_DEVICE(u32, 1, __float_as_uint(tex1D<float>(pair, .5f + weight / 256.f)))[0];
}

u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }

CASE(arithmetic_of_filters) {
    EXPECT_EQ(blend(1e-40f, 1e-40f, 128), 0);
    EXPECT_EQ(blend(-0.f, -0.f, 3), 0x80000000);
    EXPECT_EQ(blend(-INFINITY, INFINITY, 9), 0x7fffffff);
    // A tie goes away from zero.
    EXPECT_EQ(blend(1.f, 1 + 0x1p-23f, 128), 0x3f800001);
    // Beside 2, the other texel loses its bits below 2^-26.
    EXPECT_EQ(blend(0x1p-27f, 2.f, 1), bits_of(0x1p-7f));
    EXPECT_EQ(blend(u16(0x3c00), u16(0x3c01), 128, sampling(LINEAR), cudaCreateChannelDescHalf()), bits_of(1 + 0x1p-10f));

    auto normalized = sampling(LINEAR);
    normalized.readMode = cudaReadModeNormalizedFloat;
    EXPECT_EQ(blend<signed char>(64, 0, 0, normalized), bits_of((64 * 258 + 1) / 32767.));
    EXPECT_EQ(blend<short>(-32768, 0, 128, normalized), bits_of(-16384 / 32767.));
    // Beside code 200, code 50 counts as 1/32.
    normalized.sRGB = 1;
    EXPECT_EQ(blend<u8>(50, 200, 128, normalized), bits_of((2048 + 37888) / 2 / 65536.));
}

template <class Read, class T>
Read border(float colour, cudaTextureReadMode mode, cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
    auto settings = sampling(POINT, BORDER);
    settings.readMode = mode;
    std::fill_n(settings.borderColor, 4, colour);
    auto texture = texture_of(array_of<T>({1}, 0, place, format), settings);
    return ON_DEVICE(Read, 1, tex1D<Read>(texture, -1.f))[0];
}

CASE(borders_and_absent_channels) {
    EXPECT_FLOAT((border<float, u8>(.5f, cudaReadModeNormalizedFloat)), 127.f / 255);
    EXPECT_FLOAT((border<float, u16>(65520, cudaReadModeElementType, cudaCreateChannelDescHalf())), 65504);
    EXPECT_EQ((border<int, signed char>(1e30f, cudaReadModeElementType)), int(0xffffffca));
    EXPECT_FLOAT((border<float4, float>(7, cudaReadModeElementType).w), 0);
    EXPECT_EQ(first_texel<int4>(5, sampling(), cudaCreateChannelDesc<int>()).w, 0);
}

CASE(linear_memory) {
    int *numbers = zeros<int>(256);
    for (int i = 0; i < 256; i++) numbers[i] = i + 1;
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {numbers, cudaCreateChannelDesc<int2>(), 80};
    auto pairs = texture_of(resource);
    auto seen = ON_DEVICE(int, 13, tex1Dfetch<int2>(pairs, i - 1).y);
    for (int i = 0; i < 13; i++) EXPECT_EQ(seen[i], i <= 10 ? 2 * i : 0);

    // The convolutionFFT2D sample overstates a size like this.
    resource.res.linear.sizeInBytes = 1 << 20;
    auto overstated = texture_of(resource);
    EXPECT_EQ(ON_DEVICE(int, 1, tex1Dfetch<int2>(overstated, 127).y)[0], 256);

    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {numbers, cudaCreateChannelDesc<int>(), 5, 3, 64};
    auto rows = texture_of(resource);
    seen = ON_DEVICE(int, 32, tex2D<int>(rows, i % 8, i / 8));
    for (int i = 0; i < 32; i++) EXPECT_EQ(seen[i], 1 + std::min(i % 8, 4) + 16 * std::min(i / 8, 2));
}

CASE(layers) {
    auto lines = texture_of(array_of<float>({4, 0, 3}, cudaArrayLayered), sampling(LINEAR));
    auto array = array_of<float>({4, 2, 3}, cudaArrayLayered);
    cudaResourceViewDesc view{cudaResViewFormatUnsignedInt1, 4, 2, 3, 0, 0, 1, 2};
    auto planes = texture_of(array, sampling(LINEAR)), last_two = texture_of(resource_of(array), sampling(), &view);
    auto seen = ON_DEVICE(float3, 4, float3{tex1DLayered<float>(lines, 2, i), tex2DLayered<float>(planes, 2, 1, i),
                                           __uint_as_float(tex2DLayered<u32>(last_two, 3, 1, i))});
    for (int i = 0; i < 4; i++) {
        EXPECT_FLOAT(seen[i].x, 100 * std::min(i, 2) + 1.5), EXPECT_FLOAT(seen[i].y, 100 * std::min(i, 2) + 6.5);
        EXPECT_FLOAT(seen[i].z, place(3, 1, std::min(i + 1, 2)));
    }
}

BOTH float3 towards(int face, float s, float t) {
    float3 directions[] = {{1, -t, -s}, {-1, -t, s}, {s, 1, t}, {s, -1, -t}, {s, -t, 1}, {-s, -t, -1}};
    return directions[face];
}

CASE(cubemaps) {
    auto cubes = texture_of(array_of<int>({4, 4, 12}, cudaArrayCubemap | cudaArrayLayered), sampling(POINT, CLAMP, true));
    auto texels = on_device<int>(192, [=] __device__(int i) {
        float3 to = towards(i / 16 % 6, i % 4 / 2.f - .75f, i / 4 % 4 / 2.f - .75f);
        return texCubemapLayered<int>(cubes, 3 * to.x, 3 * to.y, 3 * to.z, i / 96);
    });
    for (int i = 0; i < 192; i++) EXPECT_EQ(texels[i], place(i % 4, i / 4 % 4, i / 16));

    // Each texel holds the direction of its centre, so on a seam both faces must pull equally.
    auto array = array_of<float4>({4, 4, 6}, cudaArrayCubemap, [](int x, int y, int face) {
        float3 to = towards(face, x / 2.f - .75f, y / 2.f - .75f);
        return float4{to.x, to.y, to.z};
    });
    for (bool seamless : {false, true}) {
        auto settings = sampling(LINEAR, CLAMP, true);
        settings.seamlessCubemap = seamless;
        auto cube = texture_of(array, settings);
        auto edge = [] BOTH(int i) { return i / 12 ? towards(i % 6, i / 6 % 2 ? 1 : -1, .25f) : towards(i % 6, -.25f, i / 6 % 2 ? 1 : -1); };
        auto seen = ON_DEVICE(float4, 24, texCubemap<float4>(cube, edge(i).x, edge(i).y, edge(i).z));
        for (int i = 0; i < 24; i++)
            for (auto [value, axis] : {std::pair{seen[i].x, edge(i).x}, {seen[i].y, edge(i).y}, {seen[i].z, edge(i).z}})
                EXPECT_NEAR(value, fabs(axis) < 1 ? axis : .875 * axis, seamless ? 0 : .125);
        float4 corner = ON_DEVICE(float4, 1, texCubemap<float4>(cube, -1, 1, 1))[0];
        if (seamless) EXPECT_NEAR(corner.x, -2.5 / 3, 1e-2), EXPECT_NEAR(corner.z, 2.5 / 3, 1e-2);
    }
}

// Each texel holds the number of its level.
cudaResourceDesc pyramid(cudaExtent size, u32 flags = 0) {
    cudaResourceDesc resource{cudaResourceTypeMipmappedArray};
    auto format = cudaCreateChannelDesc<float>();
    OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, size, 99, flags));
    for (int level = 0; level < 5; level++) {
        cudaArray_t array;
        OK(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
        fill_array<float>(array, [=](int, int, int) { return level; });
    }
    return resource;
}

CASE(mipmaps) {
    auto plane = pyramid({16, 8});
    auto settings = sampling(LINEAR, WRAP, true);
    settings.maxMipmapLevelClamp = 9, settings.disableTrilinearOptimization = 1;
    auto nearest = texture_of(plane, settings);
    settings.mipmapFilterMode = LINEAR;
    auto smooth = texture_of(plane, settings), volume = texture_of(pyramid({4, 2, 16}), settings);
    auto cube = texture_of(pyramid({16, 16, 6}, cudaArrayCubemap), settings);
    cudaResourceViewDesc view{cudaResViewFormatFloat1, 16, 8, 0, 1, 2};
    auto middle = texture_of(plane, settings, &view);
    settings.maxAnisotropy = 4;
    auto sharp = texture_of(plane, settings);
    settings.mipmapLevelBias = .5, settings.minMipmapLevelClamp = 1, settings.maxMipmapLevelClamp = 3;
    auto biased = texture_of(plane, settings);

    auto seen = on_device<float4>(20, [=] __device__(int i) {
        auto at = [=](cudaTextureObject_t texture) { return tex2DLod<float>(texture, .3f, .6f, i / 4.f - .375f); };
        return float4{at(nearest), at(smooth), at(middle), at(biased)};
    });
    for (int i = 0; i < 20; i++) {
        double level = i / 4. - .375;
        EXPECT_FLOAT(seen[i].x, round(level)), EXPECT_FLOAT(seen[i].y, std::clamp(level, 0., 4.));
        EXPECT_FLOAT(seen[i].z, 1 + std::clamp(level, 0., 1.)), EXPECT_FLOAT(seen[i].w, std::clamp(level + .5, 1., 3.));
    }
    seen = on_device<float4>(5, [=] __device__(int i) {
        float step = (1 << i) / 16.f;
        return float4{tex2DGrad<float>(smooth, .3f, .6f, {step / 8, 0}, {0, 2 * step}),
                      tex3DGrad<float>(volume, .3f, .6f, .1f, {0, 0, step}, {}),
                      texCubemapGrad<float>(cube, 0, -2, 0, {4 * step, 0, 0}, {}),
                      tex2DGrad<float>(sharp, .3f, .6f, {step / 8, 0}, {0, 2 * step})};
    });
    for (int i = 0; i < 5; i++) {
        for (float level : {seen[i].x, seen[i].y, seen[i].z}) EXPECT_NEAR(level, i, .1);
        EXPECT_NEAR(seen[i].w, std::max(i - 2, 0), .1);
    }
    // Two equal gradients count as 11/8 of one, and an explicit level is truncated to 1/256.
    seen = ON_DEVICE(float4, 1, float4{tex2DGrad<float>(smooth, .3f, .6f, {.125f, 0}, {.125f, 0}),
                                       tex2DLod<float>(smooth, .3f, .6f, 1 + .9f / 256)});
    EXPECT_FLOAT(seen[0].x, 1 + 118 / 256.), EXPECT_FLOAT(seen[0].y, 1);
    auto sizes = on_device<uint3>(5, [=] __device__(int i) {
        uint3 answers{0, QUERY("txq.num_mipmap_levels", smooth), QUERY("txq.depth", volume)};
        asm("txq.level.height.b32 %0, [%1], %2;" : "=r"(answers.x) : "l"(smooth), "r"(i));
        return answers;
    });
    for (int i = 0; i < 5; i++) EXPECT_EQ(sizes[i].x, std::max(8 >> i, 1));
    EXPECT_EQ(sizes[0].y, 5), EXPECT_EQ(sizes[0].z, 16);
}

CASE(gather) {
    auto array = array_of<short2>({4, 4}, cudaArrayTextureGather, [](int x, int y, int) { return short2{7, short(place(x, y, 0))}; });
    auto texture = texture_of(array);
    auto seen = ON_DEVICE(short4, 2, tex2Dgather<short4>(texture, 2.25f + 2 * i, 1, 1));
    EXPECT_EQ(seen[0].x, 11), EXPECT_EQ(seen[0].y, 12), EXPECT_EQ(seen[0].z, 2), EXPECT_EQ(seen[0].w, 1);
    EXPECT_EQ(seen[1].x, 13), EXPECT_EQ(seen[1].y, 13), EXPECT_EQ(seen[1].z, 3), EXPECT_EQ(seen[1].w, 3);
}

// A fetch that CUDA C++ has no function for, from the texture `%4`.
#define FETCH(text, texture)                                                                           \
    on_device<float4>(1, [=] __device__(int) {                                                         \
        float4 v;                                                                                      \
        asm(text : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(texture));                         \
        return v;                                                                                      \
    })[0]

CASE(forms_of_ptx_alone) {
    auto plane = texture_of(array_of<float>({8, 8}), sampling(LINEAR));
    auto planes = texture_of(array_of<float>({8, 8, 2}, cudaArrayLayered));
    EXPECT_FLOAT(FETCH("tex.2d.v4.f32.f32 {%0,%1,%2,%3}, [%4, {3.0, 4.5}], {2, -3};", plane).x, 14.5);
    EXPECT_FLOAT(FETCH("tex.2d.v4.f32.s32 {%0,%1,%2,%3}, [%4, {3, 4}], {-1, 1};", plane).x, 52);
    EXPECT_FLOAT(FETCH("tex.a2d.v4.f32.s32 {%0,%1,%2,%3}, [%4, {1, 3, 4, 9}];", planes).x, 143);
    EXPECT_FLOAT(FETCH("tex.2dms.v4.f32.s32 {%0,%1,%2,%3}, [%4, {0, 3, 4, 9}];", plane).x, 43);
    EXPECT_FLOAT(FETCH("tex.a2dms.v4.f32.s32 {%0,%1,%2,%3}, [%4, {1, 0, 3, 4}];", planes).x, 143);
    EXPECT_FLOAT(FETCH("tld4.r.2d.v4.f32.f32 {%0,%1,%2,%3}, [%4, {1.0, 1.0}], {2, 3};", plane).y, 43);
    // No texture of CUDA's is a depth texture, so the last operand has no effect.
    EXPECT_FLOAT(FETCH("{ .reg .f32 z; mov.f32 z, 2.5; tex.2d.v4.f32.f32 {%0,%1,%2,%3}, [%4, {2.75, 0.5}], z; }", plane).x, 2.25);

    auto colour = texture_of(array_of<float4>({1}, 0, [](int, int, int) { return float4{1, -2, .5, 65504}; }));
    auto seen = on_device<uint4>(1, [=] __device__(int) {
        uint4 v;
        asm("tex.1d.v2.f16x2.f32 {%0,%1}, [%2, {0.5}];" : "=r"(v.x), "=r"(v.y) : "l"(colour));
        asm("{ .reg .b16 h<4>; .reg .pred p; tex.1d.v4.f16.f32 {h0,h1,h2,h3}|p, [%2, {0.5}];"
            "mov.b32 %0, {h1, h2}; selp.u32 %1, 1, 0, p; }" : "=r"(v.z), "=r"(v.w) : "l"(colour));
        return v;
    })[0];
    EXPECT_EQ(seen.x, 0xc0003c00), EXPECT_EQ(seen.y, 0x7bff3800), EXPECT_EQ(seen.z, 0x3800c000), EXPECT_EQ(seen.w, 1);
}

CASE(queries) {
    auto texture = texture_of(array_of<float>({8, 4, 3}, cudaArrayLayered), sampling(LINEAR, BORDER, true));
    auto seen = on_device<u32>(8, [=] __device__(int i) {
        u32 answers[] = {QUERY("txq.width", texture), QUERY("txq.height", texture), QUERY("txq.array_size", texture),
                         QUERY("txq.normalized_coords", texture), QUERY("txq.filter_mode", texture),
                         QUERY("txq.addr_mode_1", texture), QUERY("txq.num_mipmap_levels", texture),
                         QUERY("txq.num_samples", texture)};
        return answers[i];
    });
    EXPECT_EQ((seen == std::vector<u32>{8, 4, 3, 1, 1, 4, 0, 0}), true);
}

CASE(a_texture_for_each_lane) {
    auto *textures = zeros<cudaTextureObject_t>(3);
    for (int i = 0; i < 3; i++) textures[i] = texture_of(array_of<int>({64}, 0, [=](int x, int, int) { return 100 * i + x; }));
    auto seen = ON_DEVICE(int, 64, i % 5 ? tex1D<int>(textures[i < 32 ? i % 3 : 2], i) : -1);
    for (int i = 0; i < 64; i++) EXPECT_EQ(seen[i], i % 5 ? 100 * (i < 32 ? i % 3 : 2) + i : -1);
}

__global__ void fetch(cudaTextureObject_t texture, float *result) { *result = tex1D<float>(texture, 2); }

CASE(queued_work_keeps_its_objects) {
    float *results = zeros<float>(20);
    for (int i = 0; i < 20; i++) {
        auto array = array_of<float>({4}, 0, [=](int x, int, int) { return x * i; });
        auto texture = texture_of(array);
        fetch<<<1, 1>>>(texture, results + i);
        OK(cudaDestroyTextureObject(texture)), OK(cudaFreeArray(array));
    }
    FINISH();
    for (int i = 0; i < 20; i++) EXPECT_FLOAT(results[i], 2 * i);
}

// Not on a GPU: a fetch may read anything there in these cases.
CASE(unusable_objects_fault) {
    cudaTextureObject_t before_reset = 0;
    for (int mistake = 0; mistake < 5; mistake++) {
        auto array = mistake == 3 ? array_of<float>({4, 4, 6}, cudaArrayCubemap) : array_of<float>({4}, cudaArraySurfaceLoadStore);
        auto texture = mistake == 2 ? surface_of(array) : texture_of(array);
        if (mistake == 0) OK(cudaDestroyTextureObject(texture));
        if (mistake == 1) OK(cudaFreeArray(array)), array_of<float>({4});
        fetch<<<1, 1>>>(mistake == 4 ? before_reset : texture, zeros<float>(1));
        EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalInstruction);
        OK(cudaDeviceReset());
        before_reset = texture_of(array_of<float>({4}));
        OK(cudaDeviceReset());
    }
}
