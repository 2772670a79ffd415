// The kernels as scalar host code: the reference for every output, and the emulator's yardstick.
// A kernel without barriers is compiled from its own source. The others are written out here, most with a
// loop over the block's threads for each stretch between two barriers.
#include <algorithm>
#include <cmath>
#include <utility>

namespace {

struct Dim { unsigned x, y, z; };
struct float4 { float x, y, z, w; };
Dim threadIdx, blockIdx, blockDim, gridDim;

using index_t = int;
using std::max;
using std::min;
float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
float rsqrtf(float x) { return 1.0f / sqrtf(x); }
unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long)a * b >> 32; }
void atomicAdd(unsigned *place, unsigned value) { *place += value; }

#define __global__ inline __attribute__((always_inline))
#define __device__ inline
#include "kernels/adam.cu"
#include "kernels/base64.cu"
#include "kernels/black_scholes.cu"
#include "kernels/conv_layer.cu"
#include "kernels/convolution.cu"
#include "kernels/edit_distance.cu"
#include "kernels/embedding.cu"
#include "kernels/empty.cu"
#include "kernels/frontier.cu"
#include "kernels/gemv.cu"
#include "kernels/hash.cu"
#include "kernels/heat.cu"
#include "kernels/im2col.cu"
#include "kernels/jacobi.cu"
#include "kernels/kmeans.cu"
#include "kernels/lattice_boltzmann.cu"
#include "kernels/lennard_jones.cu"
#include "kernels/mandelbrot.cu"
#include "kernels/max_pool.cu"
#include "kernels/median.cu"
#include "kernels/monte_carlo.cu"
#include "kernels/nbody.cu"
#include "kernels/particles.cu"
#include "kernels/raytrace.cu"
#include "kernels/resize.cu"
#include "kernels/saturation.cu"
#include "kernels/saxpy.cu"
#include "kernels/search.cu"
#include "kernels/sgemm_naive.cu"
#include "kernels/shallow_water.cu"
#include "kernels/spmv.cu"
#include "kernels/strided_add.cu"
#include "kernels/voxels.cu"
#include "kernels/wave.cu"

#define EACH(index, size)                              \
    for (index.z = 0; index.z < size.z; index.z++)     \
        for (index.y = 0; index.y < size.y; index.y++) \
            for (index.x = 0; index.x < size.x; index.x++)
#define THREADS(t) for (int t = 0; t < (int)blockDim.x; t++)
#define THREADS_2D(tx, ty) for (int ty = 0; ty < (int)blockDim.y; ty++) THREADS(tx)

void transpose(int n, const float *in, float *out) {
    float tile[32][33];
    int left = blockIdx.x * 32, top = blockIdx.y * 32;
    THREADS_2D(tx, ty) for (int j = ty; j < 32; j += 8) tile[j][tx] = in[(top + j) * n + left + tx];
    THREADS_2D(tx, ty) for (int j = ty; j < 32; j += 8) out[(left + j) * n + top + tx] = tile[tx][j];
}

void sgemm_tiled(int n, const float *a, const float *b, float *c) {
    float as[16][16], bs[16][16], sums[16][16] = {};
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int start = 0; start < n; start += 16) {
        THREADS_2D(tx, ty) {
            as[ty][tx] = a[(top + ty) * n + start + tx];
            bs[ty][tx] = b[(start + ty) * n + left + tx];
        }
        THREADS_2D(tx, ty) for (int k = 0; k < 16; k++) sums[ty][tx] += as[ty][k] * bs[k][tx];
    }
    THREADS_2D(tx, ty) c[(top + ty) * n + left + tx] = sums[ty][tx];
}

void sgemm_blocked(int n, const float *a, const float *b, float *c) {
    float as[64][16], bs[16][64], sums[16][16][4][4] = {};
    int left = blockIdx.x * 64, top = blockIdx.y * 64;
    for (int start = 0; start < n; start += 16) {
        THREADS_2D(tx, ty) for (int i = 0; i < 4; i++) {
            as[ty + 16 * i][tx] = a[(top + ty + 16 * i) * n + start + tx];
            bs[ty][tx + 16 * i] = b[(start + ty) * n + left + tx + 16 * i];
        }
        THREADS_2D(tx, ty) for (int k = 0; k < 16; k++) {
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++)
#pragma GCC unroll 4
                for (int j = 0; j < 4; j++) sums[ty][tx][i][j] += as[ty + 16 * i][k] * bs[k][tx + 16 * j];
        }
    }
    THREADS_2D(tx, ty) for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) c[(top + ty + 16 * i) * n + left + tx + 16 * j] = sums[ty][tx][i][j];
}

void hgemm(int n, const _Float16 *a, const _Float16 *b, float *c) {
    float sums[64][64] = {};
    int left = blockIdx.x * 64, top = blockIdx.y * 64;
    for (int k = 0; k < n; k++) {
        float row[64];
        std::copy_n(b + k * n + left, 64, row);
        for (int y = 0; y < 64; y++) {
            float factor = a[(top + y) * n + k];
            for (int x = 0; x < 64; x++) sums[y][x] += factor * row[x];
        }
    }
    for (int y = 0; y < 64; y++) std::copy_n(sums[y], 64, c + (top + y) * n + left);
}
constexpr auto hgemm_mma = hgemm, hgemm_wgmma = hgemm;

void reduce(int n, const float *in, float *sums) {
    float partial[256];
    int first = blockIdx.x * blockDim.x;
    THREADS(t) partial[t] = first + t < n ? in[first + t] : 0.0f;
    for (int stride = blockDim.x / 2; stride > 0; stride >>= 1)
        THREADS(t) if (t < stride) partial[t] += partial[t + stride];
    sums[blockIdx.x] = partial[0];
}

void scan(const unsigned *in, unsigned *out) {
    unsigned sums[256], earlier[256];
    int first = blockIdx.x * blockDim.x;
    THREADS(t) sums[t] = in[first + t];
    for (int offset = 1; offset < (int)blockDim.x; offset *= 2) {
        THREADS(t) earlier[t] = t >= offset ? sums[t - offset] : 0;
        THREADS(t) sums[t] += earlier[t];
    }
    THREADS(t) out[first + t] = sums[t];
}

void bitonic(const unsigned *in, unsigned *out) {
    unsigned keys[256];
    int first = blockIdx.x * blockDim.x;
    THREADS(t) keys[t] = in[first + t];
    for (int size = 2; size <= (int)blockDim.x; size *= 2) {
        for (int stride = size / 2; stride > 0; stride /= 2) {
            THREADS(t) {
                int partner = t ^ stride;
                if (partner > t && (keys[t] > keys[partner]) == ((t & size) == 0)) std::swap(keys[t], keys[partner]);
            }
        }
    }
    THREADS(t) out[first + t] = keys[t];
}

void fft(const float *cosines, const float *sines, const float *in, float *out) {
    float buffers[2][1024], *from = buffers[0], *to = buffers[1];
    std::copy_n(in + blockIdx.x * 1024, 1024, from);
    for (int span = 1; span < 512; span *= 2, std::swap(from, to)) {
        THREADS(t) {
            int k = t & (span - 1);
            float c = cosines[span + k], s = sines[span + k], *a = from + 2 * t, *b = a + 512, *sum = to + 2 * (2 * t - k);
            float u = c * b[0] - s * b[1], v = s * b[0] + c * b[1];
            sum[0] = a[0] + u, sum[1] = a[1] + v, sum[2 * span] = a[0] - u, sum[2 * span + 1] = a[1] - v;
        }
    }
    std::copy_n(from, 1024, out + blockIdx.x * 1024);
}

void histogram(int n, const unsigned char *bytes, unsigned *total) {
    unsigned counts[256] = {};
    THREADS(t) for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) counts[bytes[i]]++;
    THREADS(t) total[t] += counts[t];
}

void softmax(int width, const float *in, float *out) {
    in += blockIdx.x * width, out += blockIdx.x * width;
    float largest = *std::max_element(in, in + width), sum = 0;
    for (int i = 0; i < width; i++) sum += out[i] = expf(in[i] - largest);
    for (int i = 0; i < width; i++) out[i] /= sum;
}

void layer_norm(int width, const float *in, const float *scale, const float *shift, float *out) {
    in += blockIdx.x * width, out += blockIdx.x * width;
    float mean = 0, variance = 0;
    for (int i = 0; i < width; i++) mean += in[i];
    mean /= width;
    for (int i = 0; i < width; i++) variance += (in[i] - mean) * (in[i] - mean);
    float inverse = rsqrtf(variance / width + 1e-5f);
    for (int i = 0; i < width; i++) out[i] = (in[i] - mean) * inverse * scale[i] + shift[i];
}

void knapsack(int items, int capacity, const int *weights, const int *values, int *best) {
    int table[1024] = {}, first = blockIdx.x * items;
    for (int item = first; item < first + items; item++)
        for (int room = capacity; room >= weights[item]; room--)
            table[room] = max(table[room], table[room - weights[item]] + values[item]);
    best[blockIdx.x] = table[capacity];
}

void small_products(int side, const float *a, const float *b, float *c) {
    int first = blockIdx.x * side * side;
    THREADS_2D(column, row) {
        float sum = 0;
        for (int k = 0; k < side; k++) sum += a[first + row * side + k] * b[first + k * side + column];
        c[first + row * side + column] = sum;
    }
}

void compact(int n, float threshold, const float *in, float *out, int *counts) {
    int size = 2 * blockDim.x, first = blockIdx.x * size;
    auto passes = [=](float value) { return value > threshold; };
    counts[blockIdx.x] = std::copy_if(in + first, in + min(first + size, n), out + first, passes) - (out + first);
}

template <auto kernel, bool whole_block, class... Parameters, size_t... I>
void launch(void (*)(Parameters...), void **arguments, std::index_sequence<I...>) {
    [](Parameters... values) {
        EACH(blockIdx, gridDim) {
            if (whole_block) {
                kernel(values...);
            } else {
                EACH(threadIdx, blockDim) kernel(values...);
            }
        }
    }(*static_cast<Parameters *>(arguments[I])...);
}

template <class... Parameters> std::index_sequence_for<Parameters...> indices(void (*)(Parameters...)) { return {}; }

}  // namespace

#define EXPORT(kernel, whole_block)                                        \
    extern "C" void host_##kernel(const Dim *shapes, void **arguments) {   \
        gridDim = shapes[0], blockDim = shapes[1];                         \
        launch<kernel, whole_block>(kernel, arguments, indices(kernel));   \
    }

EXPORT(adam, false)
EXPORT(base64, false)
EXPORT(black_scholes, false)
EXPORT(conv_layer, false)
EXPORT(convolution, false)
EXPORT(edit_distance, false)
EXPORT(embedding, false)
EXPORT(empty, false)
EXPORT(frontier, false)
EXPORT(gemv, false)
EXPORT(hash, false)
EXPORT(heat, false)
EXPORT(im2col, false)
EXPORT(jacobi, false)
EXPORT(kmeans, false)
EXPORT(lattice_boltzmann, false)
EXPORT(lennard_jones, false)
EXPORT(mandelbrot, false)
EXPORT(max_pool, false)
EXPORT(median, false)
EXPORT(monte_carlo, false)
EXPORT(nbody, false)
EXPORT(particles, false)
EXPORT(raytrace, false)
EXPORT(resize, false)
EXPORT(saturation, false)
EXPORT(saxpy, false)
EXPORT(search, false)
EXPORT(sgemm_naive, false)
EXPORT(shallow_water, false)
EXPORT(spmv, false)
EXPORT(strided_add, false)
EXPORT(voxels, false)
EXPORT(wave, false)
EXPORT(bitonic, true)
EXPORT(compact, true)
EXPORT(fft, true)
EXPORT(hgemm, true)
EXPORT(hgemm_mma, true)
EXPORT(hgemm_wgmma, true)
EXPORT(histogram, true)
EXPORT(knapsack, true)
EXPORT(layer_norm, true)
EXPORT(reduce, true)
EXPORT(scan, true)
EXPORT(sgemm_blocked, true)
EXPORT(sgemm_tiled, true)
EXPORT(small_products, true)
EXPORT(softmax, true)
EXPORT(transpose, true)
