// Five kernels in AVX-512 intrinsics, on all cores: the practical limit. Sizes are multiples of 64.
#include <immintrin.h>

namespace {

template <class T> T argument(void **arguments, int index) { return *static_cast<T *>(arguments[index]); }

// GCC's vector operators then broadcast scalars, and fuse products into sums.
using Floats = __m512;
using Words = unsigned __attribute__((vector_size(64)));
constexpr Floats LANES = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

}  // namespace

#define KERNEL(name) extern "C" void host_##name(const void *, void **arguments)
#define UNROLLED(k, count) _Pragma("GCC unroll 8") for (int k = 0; k < count; k++)

KERNEL(empty) {}

KERNEL(saxpy) {
    int n = argument<int>(arguments, 0);
    float a = argument<float>(arguments, 1), *x = argument<float *>(arguments, 2), *y = argument<float *>(arguments, 3);
#pragma omp parallel for
    for (int i = 0; i < n; i += 16) _mm512_storeu_ps(y + i, a * _mm512_loadu_ps(x + i) + _mm512_loadu_ps(y + i));
}

KERNEL(nbody) {
    int n = argument<int>(arguments, 0);
    float *bodies = argument<float *>(arguments, 1), *accelerations = argument<float *>(arguments, 2);
    __m512i places = _mm512_cvtps_epi32(4 * LANES);
#pragma omp parallel for
    for (int i = 0; i < n; i += 32) {
        Floats own[2][3], sums[2][4] = {};
        UNROLLED(v, 2) UNROLLED(d, 3) own[v][d] = _mm512_i32gather_ps(places, bodies + 4 * (i + 16 * v) + d, 4);
        for (float *other = bodies; other < bodies + 4 * n; other += 4) {
            UNROLLED(v, 2) {
                Floats step[3], square = _mm512_set1_ps(0.01f);
                UNROLLED(d, 3) step[d] = other[d] - own[v][d], square += step[d] * step[d];
                // One step of Newton's method gives the accuracy of rsqrtf.
                Floats inverse = _mm512_rsqrt14_ps(square);
                inverse *= 1.5f - 0.5f * square * inverse * inverse;
                Floats pull = other[3] * inverse * inverse * inverse;
                UNROLLED(d, 3) sums[v][d] += step[d] * pull;
            }
        }
        UNROLLED(v, 2) UNROLLED(d, 4) _mm512_i32scatter_ps(accelerations + 4 * (i + 16 * v) + d, places, sums[v][d], 4);
    }
}

KERNEL(sgemm_blocked) {
    int n = argument<int>(arguments, 0);
    float *a = argument<float *>(arguments, 1), *b = argument<float *>(arguments, 2), *c = argument<float *>(arguments, 3);
#pragma omp parallel for
    for (int left = 0; left < n; left += 64) {
        for (int top = 0; top < n; top += 4) {
            Floats sums[4][4] = {};
            for (int k = 0; k < n; k++)
                UNROLLED(i, 4) UNROLLED(j, 4) sums[i][j] += a[(top + i) * n + k] * _mm512_loadu_ps(b + k * n + left + 16 * j);
            UNROLLED(i, 4) UNROLLED(j, 4) _mm512_storeu_ps(c + (top + i) * n + left + 16 * j, sums[i][j]);
        }
    }
}

KERNEL(mandelbrot) {
    int n = argument<int>(arguments, 0), limit = argument<int>(arguments, 1), *counts = argument<int *>(arguments, 2);
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < n; row += 2) {
        for (int column = 0; column < n; column += 16) {
            Floats cx = -2.0f + 3.0f * (LANES + float(column)) / float(n), x[2] = {}, y[2] = {};
            float cy[2] = {-1.5f + 3.0f * row / n, -1.5f + 3.0f * (row + 1) / n};
            __m512i count[2] = {};
            __mmask16 inside[2] = {0xffff, 0xffff};
            for (int round = 0; round < limit && (inside[0] | inside[1]); round++) {
                UNROLLED(v, 2) {
                    Floats xx = x[v] * x[v], yy = y[v] * y[v];
                    inside[v] = _mm512_mask_cmplt_ps_mask(inside[v], xx + yy, _mm512_set1_ps(4));
                    count[v] = _mm512_mask_add_epi32(count[v], inside[v], count[v], _mm512_set1_epi32(1));
                    y[v] = 2.0f * x[v] * y[v] + cy[v], x[v] = xx - yy + cx;
                }
            }
            UNROLLED(v, 2) _mm512_storeu_si512(counts + (row + v) * n + column, count[v]);
        }
    }
}

KERNEL(hash) {
    int n = argument<int>(arguments, 0), rounds = argument<int>(arguments, 1);
    unsigned *keys = argument<unsigned *>(arguments, 2), *hashes = argument<unsigned *>(arguments, 3);
#pragma omp parallel for
    for (int i = 0; i < n; i += 64) {
        Words h[4];
        UNROLLED(v, 4) h[v] = (Words)_mm512_loadu_si512(keys + i + 16 * v);
        for (int round = 0; round < rounds; round++) {
            UNROLLED(v, 4) {
                h[v] = (Words)_mm512_rol_epi32((__m512i)((h[v] ^ round) * 0xcc9e2d51u), 13) * 5 + 0xe6546b64u;
                h[v] ^= h[v] >> 16;
            }
        }
        UNROLLED(v, 4) _mm512_storeu_si512(hashes + i + 16 * v, (__m512i)h[v]);
    }
}
