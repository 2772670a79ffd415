// Launches that run for long enough to get code of their own, which must notice when a later one differs.
// builds: optimised
#include <chrono>

#include "check.h"

// Ample for the JIT to specialise a small kernel, and to try other vector widths.
template <class F> void for_a_while(F round) {
    auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
    for (u32 count = 0; std::chrono::steady_clock::now() < end; count++) round(count);
}

constexpr u32 WIDTH = 200, HEIGHT = 120, SIZE = WIDTH * HEIGHT;

BOTH u32 blurred(const u32 *in, u32 x, u32 y, u32 width, u32 rounds) {
    u32 at = y * width + x, value = in[at] + in[x ? at - 1 : at] + in[x + 1 < width ? at + 1 : at];
    for (u32 round = 0; round < rounds; round++) value = scramble(value) / (width + round);
    return value;
}

__global__ void blur(u32 *out, const u32 *in, u32 width, u32 height, u32 rounds) {
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) out[y * width + x] = blurred(in, x, y, width, rounds);
}

struct Image {
    u32 *in = zeros<u32>(2 * SIZE), *out = zeros<u32>(SIZE);
    Image() {
        for (u32 i = 0; i < 2 * SIZE; i++) in[i] = scramble(i);
    }
    void check(dim3 grid, u32 offset, u32 width, u32 height, u32 rounds) {
        memset(out, 0, SIZE * sizeof(u32));
        for (int i = 0; i < 20; i++) blur<<<grid, dim3(8, 8)>>>(out, in + offset, width, height, rounds);
        FINISH();
        for (u32 i = 0; i < SIZE; i++) {
            u32 x = i % width, y = i / width;
            bool is_run = y < height && x < 8 * grid.x && y < 8 * grid.y;
            EXPECT_EQ(out[i], is_run ? blurred(in + offset, x, y, width, rounds) : 0);
        }
    }
};

const dim3 GRID(WIDTH / 8, HEIGHT / 8);

CASE(parameters_change_after_a_long_run) {
    Image image;
    for_a_while([&](u32) { image.check(GRID, 0, WIDTH, HEIGHT, 3); });
    image.check(GRID, 0, WIDTH, HEIGHT, 4);
    image.check(GRID, 0, WIDTH - 21, HEIGHT, 3);
    image.check(GRID, 0, WIDTH, HEIGHT - 21, 3);
    image.check(GRID, 8, WIDTH, HEIGHT, 3);
    image.check(dim3(GRID.x - 2, GRID.y), 0, WIDTH, HEIGHT, 3);
    image.check(dim3(GRID.x + 2, GRID.y + 1), 0, WIDTH, HEIGHT, 3);
}

CASE(parameters_keep_changing) {
    Image image;
    for_a_while([&](u32 count) { image.check(GRID, count % 2 * SIZE, WIDTH, HEIGHT, count % 3); });
    image.check(GRID, 1, WIDTH, HEIGHT, 1);
    image.check(GRID, SIZE / 2, WIDTH, HEIGHT, 7);
}

__global__ void add_one(u32 *values, size_t count) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i]++;
}

CASE(no_block_runs_twice_or_never_as_the_code_changes) {
    u32 *values = zeros<u32>(SIZE + 1), launches = 0;
    for_a_while([&](u32) {
        add_one<<<SIZE / 24 + 3, 24>>>(values, SIZE);
        launches++;
        FINISH();
    });
    for (u32 i = 0; i <= SIZE; i++) EXPECT_EQ(values[i], i < SIZE ? launches : 0);
}

CASE(a_bad_pointer_still_faults) {
    u32 *values = zeros<u32>(2 * SIZE);
    for_a_while([&](u32 count) {
        add_one<<<SIZE / 64, 64>>>(values + count % 2 * SIZE, SIZE);
        FINISH();
    });
    add_one<<<SIZE / 64, 64>>>(values + (1ull << 40), SIZE);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
