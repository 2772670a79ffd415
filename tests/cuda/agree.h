// Compares an expression on the device with one on the host, on operands that suit floats of 16 bits.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "check.h"

using bf16 = __nv_bfloat16;
using bf16x2 = __nv_bfloat162;

template <class To, class From> BOTH To as(From value) {
    To result{};
    memcpy((void *)&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// Operands, which stand for whatever type is asked of them. Each pair of halves is also an f32.
struct Inputs {
    u32 a, b, c;
};

u32 random_half(u32 seed) {
    static const u16 edges[] = {0,      1,      0x7f,   0x80,   0x3ff,  0x400,  0x3800, 0x3c00, 0x3c01, 0x3e00, 0x3f80,
                                0x43e0, 0x4760, 0x477f, 0x3380, 0x3a80, 0x7bff, 0x7c00, 0x7e00, 0x7f7f, 0x7f80, 0x7ff7};
    u32 random = scramble(seed), sign = random >> 8 & 0x8000, kind = scramble(random) >> 28;
    if (kind < 4) return sign | edges[random % std::size(edges)];
    // Numbers near 1, and numbers with few bits, which round to ties.
    return kind < 9 ? sign | (0x3400 + random % 0x1400) : random >> 16 & (kind < 12 ? 0xf000 : 0xffff);
}

template <class Device> void compare(const char *name, Device device, u64 (*host)(u32, u32, u32)) {
    constexpr u32 COUNT = 2048;
    static Inputs *inputs = [] {
        u16 *halves = zeros<u16>(6 * COUNT);
        for (u32 i = 0; i < 6 * COUNT; i++) halves[i] = random_half(i);
        return (Inputs *)halves;
    }();
    u64 *results = zeros<u64>(COUNT);
    Inputs *in = inputs;
    launch(COUNT / 128, 128, [=] __device__(u32 t, u32 block) {
        Inputs mine = in[block * 128 + t];
        results[block * 128 + t] = device(mine.a, mine.b, mine.c);
    });
    for (u32 i = 0; i < COUNT; i++) {
        auto [a, b, c] = inputs[i];
        if (u64 expected = host(a, b, c); results[i] != expected)
            FAIL("%s of %#x, %#x, %#x is %#llx, not %#llx\n", name, a, b, c, results[i], expected);
    }
}

#define AGREE(device, host)                                                         \
    compare(#device, [] __device__(u32 a, u32 b, u32 c) { return as<u64>(device); }, \
            [](u32 a, u32 b, u32 c) { return as<u64>(host); })
#define SAME(expression) AGREE(expression, expression)
// An instruction whose result and three operands are 32-bit registers.
#define PTX(text) \
    [=] { u32 d; asm(text : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }()

#define H(x) as<half>(x)
#define B(x) as<bf16>(x)
#define F(x) as<float>(x)
