// Mixed precision, pairs of floats, carry-less products and sums that keep subnormals, against the host.
// builds: compute_120
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfenv>
#include <cmath>

#include "check.h"

BOTH float as_float(u32 bits) {
    float value;
    return memcpy(&value, &bits, 4), value;
}

// All NaNs count as one.
BOTH u64 bits_of(float value) {
    u32 bits;
    return memcpy(&bits, &value, 4), value != value ? 0x7fffffff : bits;
}

BOTH u32 word(u32 thread, u32 which) { return scramble(scramble(thread) + which); }
BOTH u64 long_word(u32 thread, u32 which) { return thread == 0 ? ~0ull : u64(word(thread, which)) << 32 | word(thread, which + 9); }

// Mostly near enough to 1 that a sum with a half is inexact.
BOTH float single(u32 thread, u32 which) {
    u32 bits = word(thread, which);
    return as_float(thread % 8 ? (bits & 0x83ffffff) | 0x3c000000 : bits);
}

float from_f16(u16 bits) { return __half(__half_raw{bits}); }
float from_bf16(u16 bits) { return __nv_bfloat16(__nv_bfloat16_raw{bits}); }

template <class F> u64 rounded(int mode, F compute) {
    fesetround(mode);
    volatile float result = compute();
    fesetround(FE_TONEAREST);
    return bits_of(result);
}

#define MIXED(instruction, widen, mode, expression)                                                       \
    expect_each(1, 1024, [] __device__(u32 thread, u32) {                                                 \
        float d;                                                                                          \
        asm(instruction : "=f"(d) : "h"(u16(word(thread, 0))), "h"(u16(word(thread, 1))), "f"(single(thread, 2))); \
        return bits_of(d);                                                                                \
    }, [](u32 thread, u32) {                                                                              \
        volatile float a = widen(word(thread, 0)), b = widen(word(thread, 1)), c = single(thread, 2);     \
        return rounded(mode, [&] { return (void)b, expression; });                                        \
    })

CASE(mixed_precision) {
    MIXED("add.f32.f16 %0, %1, %3;", from_f16, FE_TONEAREST, a + c);
    MIXED("add.rm.f32.bf16 %0, %1, %3;", from_bf16, FE_DOWNWARD, a + c);
    MIXED("sub.rz.f32.f16 %0, %1, %3;", from_f16, FE_TOWARDZERO, a - c);
    MIXED("sub.rn.sat.f32.bf16 %0, %1, %3;", from_bf16, FE_TONEAREST, a - c > 0 ? fminf(a - c, 1) : 0.0f);
    MIXED("fma.rn.f32.bf16 %0, %1, %2, %3;", from_bf16, FE_TONEAREST, fmaf(a, b, c));
    MIXED("fma.rp.f32.f16 %0, %1, %2, %3;", from_f16, FE_UPWARD, fmaf(a, b, c));
}

CASE(pairs_and_triples) {
    expect_each(1, 256, [] __device__(u32 thread, u32) {
        auto pair = [&](u32 which) { return float2{single(thread, which), single(thread, which + 3)}; };
        float2 d = __ffma2_rn(pair(0), pair(1), pair(2));
        return bits_of(d.x) << 32 | bits_of(d.y);
    }, [](u32 thread, u32) {
        auto half = [&](u32 first) { return bits_of(fmaf(single(thread, first), single(thread, first + 1), single(thread, first + 2))); };
        return half(0) << 32 | half(3);
    });
    expect_each(1, 256, [] __device__(u32 thread, u32) {
        float least, greatest;
        asm("min.f32 %0, %2, %3, %4; max.abs.f32 %1, %2, %3, %4;"
            : "=&f"(least), "=f"(greatest) : "f"(single(thread, 0)), "f"(single(thread, 1)), "f"(single(thread, 2)));
        return bits_of(least) << 32 | bits_of(greatest);
    }, [](u32 thread, u32) {
        float a = single(thread, 0), b = single(thread, 1), c = single(thread, 2);
        return bits_of(fminf(fminf(a, b), c)) << 32 | bits_of(fmaxf(fmaxf(fabsf(a), fabsf(b)), fabsf(c)));
    });
}

CASE(tf32_saturates) {
    // Each input with its result to nearest, and then towards zero with `.relu`.
    const u32 rows[][3] = {{0x7f800000, 0x7f7fe000, 0x7f7fe000}, {0x7f7fffff, 0x7f7fe000, 0x7f7fe000}, {0xff800000, 0xff7fe000, 0},
                           {0x3f803000, 0x3f804000, 0x3f802000}, {0x3f801000, 0x3f800000, 0x3f800000}};
    for (auto &row : rows)
        expect_each(1, 1, [value = as_float(row[0])] __device__(u32, u32) {
            u32 nearest, cut;
            asm("cvt.rn.satfinite.tf32.f32 %0, %2; cvt.rz.satfinite.relu.tf32.f32 %1, %2;" : "=&r"(nearest), "=r"(cut) : "f"(value));
            return u64(nearest) << 32 | cut;
        }, [&](u32, u32) { return u64(row[1]) << 32 | row[2]; });
}

CASE(carryless_products) {
    expect_each(2, 256, [] __device__(u32 thread, u32 is_high) {
        u64 a = long_word(thread, 0), b = long_word(thread, 1), c = long_word(thread, 2), d;
        if (is_high) asm("clmad.hi.u64 %0, %1, %2, %3;" : "=l"(d) : "l"(a), "l"(b), "l"(c));
        else asm("clmad.lo.u64 %0, %1, %2, %3;" : "=l"(d) : "l"(a), "l"(b), "l"(c));
        return d;
    }, [](u32 thread, u32 is_high) {
        unsigned __int128 product = 0, b = long_word(thread, 1);
        for (u32 bit = 0; bit < 64; bit++)
            if (long_word(thread, 0) >> bit & 1) product ^= b << bit;
        return u64(product >> 64 * is_high) ^ long_word(thread, 2);
    });
}

CASE(atomic_sums_keep_subnormals) {
    u32 *sums = zeros<u32>(8 + 64);
    launch(2, 64, [=] __device__(u32 thread, u32) {
        asm volatile("{ .reg .f32 old; atom.global.add.noftz.f32 old, [%0], %2; red.add.noftz.f32 [%1], %2;"
                     "red.global.add.noftz.v2.f32 [%0+8], {%2, %2}; red.global.add.f32 [%0+4], %2; }"
                     ::"l"(sums), "l"(sums + 8 + thread), "f"(as_float(3)));
    });
    EXPECT_EQ(sums[0], 3 * 128), EXPECT_EQ(sums[1], 0), EXPECT_EQ(sums[2], 3 * 128), EXPECT_EQ(sums[3], 3 * 128);
    for (u32 i = 0; i < 64; i++) EXPECT_EQ(sums[8 + i], 6);
}
