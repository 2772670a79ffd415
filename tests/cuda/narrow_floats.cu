// Blackwell's conversions of floats of 4 to 8 bits and of their scales, against the host code in the toolkit's headers.
// builds: blackwell
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "agree.h"

// Numbers of up to 7 significant bits from 2^-6 to 2^10, which cover each format's subnormals, ties and overflow.
BOTH float in_range(u32 a) { return F((a & 0x87fe0000) + 0x3c800000); }

#define ENCODED(width, ...)                                                                   \
    SAME(__nv_cvt_float2_to_##width##x2(make_float2(F(a), F(b)), __VA_ARGS__));               \
    SAME(__nv_cvt_float2_to_##width##x2(make_float2(in_range(scramble(a + c)), in_range(scramble(b + c))), __VA_ARGS__)); \
    SAME(__nv_cvt_halfraw2_to_##width##x2(as<__half2_raw>(a), __VA_ARGS__));                  \
    SAME(__nv_cvt_bfloat16raw2_to_##width##x2(as<__nv_bfloat162_raw>(a), __VA_ARGS__))

#define DECODED(width, mask, format)                                         \
    SAME(__nv_cvt_##width##x2_to_halfraw2(scramble(a + b) >> 9 & mask, format)); \
    SAME(__nv_cvt_##width##x2_to_bf162raw(scramble(a + b) >> 9 & mask, format))

CASE(floats_of_4_bits) {
    ENCODED(fp4, __NV_E2M1, cudaRoundNearest);
    DECODED(fp4, 0xff, __NV_E2M1);
}

CASE(floats_of_6_bits) {
    ENCODED(fp6, __NV_E2M3, cudaRoundNearest);
    ENCODED(fp6, __NV_E3M2, cudaRoundNearest);
    DECODED(fp6, 0x3f3f, __NV_E2M3);
    DECODED(fp6, 0x3f3f, __NV_E3M2);
}

CASE(floats_of_8_bits) {
    ENCODED(fp8, __NV_SATFINITE, __NV_E4M3);
    ENCODED(fp8, __NV_SATFINITE, __NV_E5M2);
    DECODED(fp8, 0xffff, __NV_E4M3);
    DECODED(fp8, 0xffff, __NV_E5M2);
}

CASE(clamped_conversions) {
    // The pairs are -1 and infinity, -infinity and NaN, -6 and 1.5, and -1 and NaN.
    AGREE(PTX("{ .reg .b16 h; mov.b16 h, 0xbc7c; cvt.rn.relu.satfinite.bf16x2.e5m2x2 %0, h; }"), 0x00007f7fu);
    AGREE(PTX("{ .reg .b16 h; mov.b16 h, 0xfc7f; cvt.rn.satfinite.bf16x2.e5m2x2 %0, h; }"), 0xff7f7fffu);
    AGREE(PTX("{ .reg .b8 c; cvt.u8.u32 c, 0xf3; cvt.rn.relu.f16x2.e2m1x2 %0, c; }"), 0x00003e00u);
    AGREE(PTX("{ .reg .b8 c; cvt.rn.satfinite.relu.e2m1x2.f32 c, -1.0, 0f7fc00000; cvt.u32.u8 %0, c; }"), 0x07u);
}

#define SCALED(...)                                                                          \
    SAME(__nv_cvt_float2_to_e8m0x2(make_float2(F(a), F(b & 0xffc00001)), __VA_ARGS__));      \
    SAME(__nv_cvt_bfloat162raw_to_e8m0x2(as<__nv_bfloat162_raw>(a), __VA_ARGS__))

CASE(scales) {
    SCALED(__NV_NOSAT, cudaRoundZero);
    SCALED(__NV_NOSAT, cudaRoundPosInf);
    SCALED(__NV_SATFINITE, cudaRoundZero);
    SCALED(__NV_SATFINITE, cudaRoundPosInf);
    SAME(__nv_cvt_e8m0x2_to_bf162raw(scramble(a + b) >> 9));
}
