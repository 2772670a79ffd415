// Blackwell's `ldmatrix` and `stmatrix`, which transpose matrices of bytes.
// builds: blackwell
#include "check.h"

// The lanes give the lines of 16 bytes in a shuffled order.
BOTH u32 line_of(u32 lane) { return (lane * 5 + 3) % 32; }
BOTH u8 content(u32 place) { return scramble(place) >> 16; }

template <u32 MATRICES> void loads() {
    u32 *out = zeros<u32>(4 * 32);
    launch(1, 32, [=] __device__(u32 t, u32) {
        __shared__ __align__(16) u8 lines[32][16];
        for (u32 i = 0; i < 16; i++) lines[t][i] = content(16 * t + i);
        __syncwarp();
        u32 *r = out + 4 * t;
        if (MATRICES == 1)
            asm volatile("ldmatrix.sync.aligned.m16n16.x1.trans.b8 {%0, %1}, [%2];"
                         : "=r"(r[0]), "=r"(r[1]) : "l"(lines[line_of(t)]) : "memory");
        else
            asm volatile("ldmatrix.sync.aligned.m16n16.x2.trans.shared.b8 {%0, %1, %2, %3}, [%4];"
                         : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                         : "r"((u32)__cvta_generic_to_shared(lines[line_of(t)])) : "memory");
    });
    for (u32 t = 0; t < 32; t++)
        for (u32 r = 0; r < 2 * MATRICES; r++)
            for (u32 e = 0; e < 4; e++) {
                u8 expected = content(16 * line_of(r / 2 * 16 + t % 4 * 4 + e) + r % 2 * 8 + t / 4);
                if (u8(out[4 * t + r] >> 8 * e) != expected) FAIL("byte %u of register %u of lane %u\n", e, r, t);
            }
}

CASE(loads_one_matrix) { loads<1>(); }
CASE(loads_two_matrices) { loads<2>(); }

CASE(stores) {
    u8 *out = zeros<u8>(32 * 16);
    launch(1, 32, [=] __device__(u32 t, u32) {
        __shared__ __align__(16) u8 lines[32][16];
        asm volatile("stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [%0], {%1, %2, %3, %4};"
                     :: "r"((u32)__cvta_generic_to_shared(lines[line_of(t)])), "r"(scramble(4 * t)),
                        "r"(scramble(4 * t + 1)), "r"(scramble(4 * t + 2)), "r"(scramble(4 * t + 3)) : "memory");
        __syncwarp();
        for (u32 i = 0; i < 16; i++) out[16 * t + i] = lines[t][i];
    });
    for (u32 t = 0; t < 32; t++)
        for (u32 r = 0; r < 4; r++)
            for (u32 e = 0; e < 4; e++) {
                u8 found = out[16 * line_of(8 * r + t % 4 * 2 + e % 2) + e / 2 * 8 + t / 4];
                if (found != u8(scramble(4 * t + r) >> 8 * e)) FAIL("byte %u of register %u of lane %u\n", e, r, t);
            }
}
