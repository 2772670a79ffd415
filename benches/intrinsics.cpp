// Five kernels in the widest vectors that the processor has, on all cores: the practical limit. They suit only the
// benchmark's sizes.
#include <vector>

#include "vectors.h"

namespace {

template <class T> T argument(void **arguments, int index) { return *static_cast<T *>(arguments[index]); }

}  // namespace

#define KERNEL(name) extern "C" void host_##name(const void *, void **arguments)
#define UNROLLED(k, count) _Pragma("GCC unroll 8") for (int k = 0; k < count; k++)

KERNEL(empty) {}

KERNEL(saxpy) {
    int n = argument<int>(arguments, 0);
    float a = argument<float>(arguments, 1), *x = argument<float *>(arguments, 2), *y = argument<float *>(arguments, 3);
#pragma omp parallel for
    for (int i = 0; i < n; i += WIDTH) at(y + i) += a * at(x + i);
}

KERNEL(nbody) {
    // Each vector of bodies keeps six registers.
    constexpr int VECTORS = REGISTERS / 16;
    int n = argument<int>(arguments, 0);
    float *bodies = argument<float *>(arguments, 1), *accelerations = argument<float *>(arguments, 2);
#pragma omp parallel for
    for (int i = 0; i < n; i += VECTORS * WIDTH) {
        Floats own[VECTORS][3], sums[VECTORS][4] = {};
        UNROLLED(v, VECTORS) UNROLLED(d, 3) own[v][d] = by_lane([&](int lane) { return bodies[4 * (i + WIDTH * v + lane) + d]; });
        for (float *other = bodies; other < bodies + 4 * n; other += 4) {
            UNROLLED(v, VECTORS) {
                Floats step[3], square = Floats{} + 0.01f;
                UNROLLED(d, 3) step[d] = other[d] - own[v][d], square += step[d] * step[d];
                // One step of Newton's method gives the accuracy of rsqrtf.
                Floats inverse = rough_inverse_root(square);
                inverse *= 1.5f - 0.5f * square * inverse * inverse;
                Floats pull = other[3] * inverse * inverse * inverse;
                UNROLLED(d, 3) sums[v][d] += step[d] * pull;
            }
        }
        UNROLLED(v, VECTORS) UNROLLED(d, 4) {
            Floats sum = sums[v][d];
            for (int lane = 0; lane < WIDTH; lane++) accelerations[4 * (i + WIDTH * v + lane) + d] = sum[lane];
        }
    }
}

KERNEL(sgemm_blocked) {
    constexpr int ROWS = 5, VECTORS = REGISTERS / 8;
    int n = argument<int>(arguments, 0);
    float *a = argument<float *>(arguments, 1), *b = argument<float *>(arguments, 2), *c = argument<float *>(arguments, 3);
#pragma omp parallel for
    for (int left = 0; left < n; left += VECTORS * WIDTH) {
        std::vector<Floats> panel(n * VECTORS);
        for (int k = 0; k < n; k++) UNROLLED(j, VECTORS) panel[k * VECTORS + j] = at(b + k * n + left + WIDTH * j);
        for (int top = 0; top < n; top += ROWS) {
            Floats sums[ROWS][VECTORS] = {};
            for (int k = 0; k < n; k++)
                UNROLLED(i, ROWS) UNROLLED(j, VECTORS) sums[i][j] += a[(top + i) * n + k] * panel[k * VECTORS + j];
            UNROLLED(i, ROWS) UNROLLED(j, VECTORS) at(c + (top + i) * n + left + WIDTH * j) = sums[i][j];
        }
    }
}

KERNEL(mandelbrot) {
    int n = argument<int>(arguments, 0), limit = argument<int>(arguments, 1);
    unsigned *counts = argument<unsigned *>(arguments, 2);
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < n; row += 2) {
        for (int column = 0; column < n; column += WIDTH) {
            Floats cx = -2.0f + 3.0f * by_lane([&](int lane) { return column + lane; }) / float(n), x[2] = {}, y[2] = {};
            float cy[2] = {-1.5f + 3.0f * row / n, -1.5f + 3.0f * (row + 1) / n};
            Words count[2] = {};
            Mask inside[2] = {ALL_LANES, ALL_LANES};
            for (int round = 0; round < limit && any(inside[0] | inside[1]); round++) {
                UNROLLED(v, 2) {
                    Floats yy = y[v] * y[v];
                    inside[v] = where_less(inside[v], x[v] * x[v] + yy, Floats{} + 4);
                    count[v] = one_more(inside[v], count[v]);
                    y[v] = 2.0f * x[v] * y[v] + cy[v], x[v] = x[v] * x[v] + (cx - yy);
                }
            }
            UNROLLED(v, 2) at(counts + (row + v) * n + column) = count[v];
        }
    }
}

KERNEL(hash) {
    constexpr int VECTORS = 8;
    int n = argument<int>(arguments, 0), rounds = argument<int>(arguments, 1);
    unsigned *keys = argument<unsigned *>(arguments, 2), *hashes = argument<unsigned *>(arguments, 3);
#pragma omp parallel for
    for (int i = 0; i < n; i += VECTORS * WIDTH) {
        Words h[VECTORS];
        UNROLLED(v, VECTORS) h[v] = at(keys + i + WIDTH * v);
        for (int round = 0; round < rounds; round++) {
            UNROLLED(v, VECTORS) {
                h[v] = rotated<13>((h[v] ^ round) * 0xcc9e2d51u) * 5 + 0xe6546b64u;
                h[v] ^= h[v] >> 16;
            }
        }
        UNROLLED(v, VECTORS) at(hashes + i + WIDTH * v) = h[v];
    }
}
