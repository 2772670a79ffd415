// f16, bf16, tf32 and the 8-bit floats, against the host code in the toolkit's headers and the host's own arithmetic.
// builds: hopper
#include <cuda_fp8.h>

#include <cfenv>
#include <cmath>

#include "agree.h"

#define BINARY(name) SAME(name(H(a), H(b))); SAME(name(B(a), B(b)))
#define PAIRS(name) SAME(name(as<half2>(a), as<half2>(b))); SAME(name(as<bf16x2>(a), as<bf16x2>(b)))

// The sign and payload of an f32 NaN are left open.
BOTH float any_nan(float x) { return x != x ? F(0x7fffffff) : x; }
BOTH double near_float(u32 a, u32 b) { return F(a) * (1 + (int)b * 0x1p-70); }
BOTH s64 any_size(u32 a, u32 b) { return (s64)((u64)a << 32 | b) >> b % 64; }

CASE(conversions) {
    SAME(__float2half_rn(F(a)));
    SAME(__float2half_rz(F(a)));
    SAME(__float2half_rd(F(a)));
    SAME(__float2half_ru(F(a)));
    SAME(__float2bfloat16_rn(F(a)));
    SAME(__float2bfloat16_rz(F(a)));
    SAME(__float2bfloat16_rd(F(a)));
    SAME(__float2bfloat16_ru(F(a)));
    SAME(__floats2half2_rn(F(a), F(b)));
    SAME(__floats2bfloat162_rn(F(a), F(b)));
    SAME(__double2half(near_float(a, b)));
    SAME(__double2bfloat16(near_float(a, b)));
    SAME(any_nan(__half2float(H(a))));
    SAME(any_nan(__bfloat162float(B(a))));
}

CASE(conversions_of_integers) {
    SAME(__half2char_rz(H(a)));
    SAME(__half2ushort_rz(H(a)));
    SAME(__half2int_rz(H(a)));
    SAME(__half2ll_rz(H(a)));
    SAME(__bfloat162short_rz(B(a)));
    SAME(__bfloat162uint_rz(B(a)));
    SAME(__bfloat162ull_rz(B(a)));
    SAME(__short2half_ru(a));
    SAME(__int2half_rn(any_size(a, b)));
    SAME(__uint2half_rz(any_size(a, b)));
    SAME(__ll2half_rd(any_size(a, b)));
    SAME(__ushort2bfloat16_rn(a));
    SAME(__int2bfloat16_rn(a));
    SAME(__ll2bfloat16_rn(any_size(a, b)));
}

u32 with_plain_nans(u32 halves, u32 infinity) {
    auto plain = [=](u32 bits) { return (bits & 0x7fff) > infinity ? 0x7fff : bits; };
    return plain(halves >> 16) << 16 | plain(halves & 0xffff);
}

CASE(arithmetic) {
    BINARY(__hadd_rn);
    BINARY(__hmul_sat);
    BINARY(__hmax);
    BINARY(__hmin_nan);
    PAIRS(__hsub2_rn);
    PAIRS(__hmul2_rn);
    PAIRS(__hadd2_sat);
    PAIRS(__hmin2);
    PAIRS(__hmax2_nan);
    AGREE(PTX("abs.bf16x2 %0, %1;"), with_plain_nans(a & 0x7fff7fff, 0x7f80));
    AGREE(PTX("neg.f16x2 %0, %1;"), with_plain_nans(a ^ 0x80008000, 0x7c00));
}

CASE(comparisons) {
    BINARY(__hlt);
    BINARY(__hgeu);
    PAIRS(__hle2);
    PAIRS(__hneu2_mask);
    PAIRS(__hbgt2);
    AGREE(PTX("{ .reg .pred p, q, r; setp.lt.s32 r, %3, 0; setp.lt.xor.f16x2 p|q, %1, %2, !r;"
              "selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2; }"),
          (H(a) < H(b) ^ c < 1u << 31) + 2 * (H(a >> 16) < H(b >> 16) ^ c < 1u << 31));
}

// Rounded to odd, so that it rounds to a half as the exact result would.
double fused(float a, float b, float c) {
    volatile double x = a, y = b, z = c;
    fesetround(FE_TOWARDZERO), feclearexcept(FE_INEXACT);
    volatile double result = fma(x, y, z);
    u64 inexact = fetestexcept(FE_INEXACT) != 0;
    fesetround(FE_TONEAREST);
    return as<double>(as<u64>((double)result) | inexact);
}

float fused_downward(float a, float b, float c) {
    volatile float x = a, y = b, z = c;
    fesetround(FE_DOWNWARD);
    volatile float result = fmaf(x, y, z);
    fesetround(FE_TONEAREST);
    return result;
}

double relu(double x) { return x <= 0 ? 0 : x; }
double limited(double x, double largest) { return fabs(x) > largest ? copysign(largest, x) : x; }
u16 flushed(u16 x) { return x & 0x7c00 ? x : x & 0x8000; }
u16 to_half(double x) { return as<u16>(__double2half(x)); }
u16 to_bf16(double x) { return as<u16>(__double2bfloat16(x)); }
u32 pair(u16 high, u16 low) { return (u32)high << 16 | low; }

#define EACH_HALF(expression) [=] { \
    auto one = [](u16 a, u16 b, u16 c) -> u16 { return expression; }; \
    return pair(one(a >> 16, b >> 16, c >> 16), one(a, b, c)); }()

CASE(fused_multiply_add) {
    AGREE(PTX("fma.rn.f16x2 %0, %1, %2, %3;"), EACH_HALF(to_half(fused(H(a), H(b), H(c)))));
    AGREE(PTX("fma.rn.bf16x2 %0, %1, %2, %3;"), EACH_HALF(to_bf16(fused(B(a), B(b), B(c)))));
    AGREE(PTX("fma.rm.bf16x2 %0, %1, %2, %3;"), EACH_HALF(as<u16>(__float2bfloat16_rd(fused_downward(B(a), B(b), B(c))))));
    // Half of these products are ties, which an addend too small for an f32 sum has to break.
    AGREE(__hfma(H(a), H(0x5e00), H(c & 0x8001)), to_half(fused(H(a), H(0x5e00), H(c & 0x8001))));
    AGREE(__hfma(B(a), B(0x3fc0), B(c & 0x80ff)), to_bf16(fused(B(a), B(0x3fc0), B(c & 0x80ff))));
    AGREE(PTX("fma.rn.relu.bf16x2 %0, %1, %2, %3;"), EACH_HALF(to_bf16(relu(fused(B(a), B(b), B(c))))));
    AGREE(PTX("fma.rn.sat.f16x2 %0, %1, %2, %3;"), EACH_HALF(to_half(fmin(fmax(relu(fused(H(a), H(b), H(c))), 0), 1))));
    AGREE(PTX("fma.rn.ftz.f16x2 %0, %1, %2, %3;"),
          EACH_HALF(flushed(to_half(fused(H(flushed(a)), H(flushed(b)), H(flushed(c)))))));
    AGREE(PTX("fma.rn.oob.relu.f16x2 %0, %1, %2, %3;"),
          EACH_HALF(a == 0x7ff7 || b == 0x7ff7 ? 0 : to_half(relu(fused(H(a), H(b), H(c))))));
}

CASE(clamped_conversions) {
    AGREE(PTX("cvt.rn.relu.f16x2.f32 %0, %1, %2;"), pair(to_half(relu(F(a))), to_half(relu(F(b)))));
    AGREE(PTX("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;"), pair(to_half(limited(F(a), 65504)), to_half(limited(F(b), 65504))));
    AGREE(PTX("cvt.rn.relu.satfinite.bf16x2.f32 %0, %1, %1;") >> 16, to_bf16(limited(relu(F(a)), B(0x7f7f))));
    AGREE(PTX("min.xorsign.abs.f16x2 %0, %1, %2;"),
          EACH_HALF(__hisnan(H(a)) && __hisnan(H(b)) ? 0x7fff : to_half(fminf(fabsf(H(a)), fabsf(H(b)))) | ((a ^ b) & 0x8000)));
}

// Rounds to 11 significant bits.
float to_tf32(double x, double (*round)(double)) {
    if (x != x) return F(0x7fffe000);
    double unit = ldexp(1, std::isfinite(x) ? ilogb(fmax(fabs(x), 0x1p-126)) - 10 : 0);
    return round(x / unit) * unit;
}

CASE(tf32) {
    AGREE(PTX("cvt.rna.tf32.f32 %0, %1;"), to_tf32(F(a), round));
    AGREE(PTX("cvt.rn.tf32.f32 %0, %1;"), to_tf32(F(a), rint));
    AGREE(PTX("cvt.rz.relu.tf32.f32 %0, %1;"), to_tf32(relu(F(a)), trunc));
    AGREE(PTX("cvt.rna.satfinite.tf32.f32 %0, %1;"), to_tf32(limited(F(a), 0x1.ffcp127), round));
}

#define FORMAT(format)                                                                     \
    SAME(__nv_cvt_float2_to_fp8x2(make_float2(F(a), F(b)), __NV_SATFINITE, format));       \
    SAME(__nv_cvt_halfraw2_to_fp8x2(as<__half2_raw>(a), __NV_SATFINITE, format));          \
    SAME(__nv_cvt_fp8x2_to_halfraw2(scramble(a), format))

CASE(floats_of_8_bits) {
    FORMAT(__NV_E4M3);
    FORMAT(__NV_E5M2);
    AGREE(PTX("{ .reg .b16 h; cvt.rn.satfinite.relu.e4m3x2.f32 h, %1, %2; cvt.u32.u16 %0, h; }"),
          __nv_cvt_float2_to_fp8x2(make_float2(relu(F(b)), relu(F(a))), __NV_SATFINITE, __NV_E4M3));
    AGREE(PTX("{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.rn.relu.f16x2.e5m2x2 %0, h; }"),
          pair(to_half(relu(H(a & 0xff00))), to_half(relu(H(a << 8)))));
}

// Every argument, with the specification's bounds. An exact result beyond the normal range may be a step off.
template <class T, class Device> void expect_close(Device device, double (*exact)(double), double relative, double absolute) {
    u32 *results = zeros<u32>(1 << 15);
    launch(128, 256, [=] __device__(u32 t, u32 b) { results[b * 256 + t] = device((b * 256 + t) * 0x20002 + 0x10000, 0, 0); });
    for (u32 i = 0; i < 1 << 16; i++) {
        double x = as<T>(i), got = as<T>(((u16 *)results)[i]), expected = exact(x), rounded = T(expected);
        bool is_special = x == 0 || !std::isfinite(x) || std::isinf(rounded);
        bool same = as<u32>(any_nan(got)) == as<u32>(any_nan(rounded));
        if (!same && (is_special || !(fabs(got - expected) <= relative * fabs(expected) + absolute)))
            FAIL("the result for %a is %a, not %a\n", x, got, expected);
    }
}

#define APPROXIMATE(T, name, ...) expect_close<T>([] __device__(u32 a, u32 b, u32 c) { return PTX(name " %0, %1;"); }, __VA_ARGS__)

CASE(approximations) {
    APPROXIMATE(half, "ex2.approx.f16x2", exp2, exp2(-9.9), 0x1p-24);
    APPROXIMATE(bf16, "ex2.approx.ftz.bf16x2", [](double x) { return x < -126 ? 0 : exp2(x); }, 0x1p-7, 0);
    APPROXIMATE(half, "tanh.approx.f16x2", tanh, 0, exp2(-10.987));
    // Truncating takes all of the specification's 2^-8, so the table's own error comes on top, as it does for f16.
    APPROXIMATE(bf16, "tanh.approx.bf16x2", tanh, 0, exp2(-7.999));
}
