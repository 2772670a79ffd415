// Kinds of kernels that map badly onto vector lanes, each against the loop that one would write for the host.
// For each it prints the name and both times in milliseconds. It fails if the results differ in any bit.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#define BOTH __host__ __device__ inline

std::vector<std::string> chosen;

// Managed memory with whole numbers below a limit, which keep sums of floats exact in any order.
template <class T> T *numbers(int count, unsigned limit = 1) {
    static std::minstd_rand generator;
    T *array;
    if (cudaMallocManaged(&array, count * sizeof(T))) exit(1);
    std::generate_n(array, count, [=] { return T(generator() % limit); });
    return array;
}

// Each side writes `count` results to the array that it is given, and they take turns.
template <class T, class Kernel, class Loop> void race(const char *name, int count, Kernel kernel, Loop loop) {
    if (!chosen.empty() && !std::count(chosen.begin(), chosen.end(), name)) return;
    using Clock = std::chrono::steady_clock;
    T *found = numbers<T>(count), *expected = numbers<T>(count);
    std::chrono::duration<double, std::milli> ours = Clock::duration::max(), theirs = ours;
    Clock::time_point end = Clock::now() + std::chrono::milliseconds(700);
    for (int round = 0; round < 5 || Clock::now() < end; round++) {
        Clock::time_point start = Clock::now();
        kernel(found);
        if (cudaDeviceSynchronize() || cudaGetLastError()) exit(1);
        Clock::time_point middle = Clock::now();
        loop(expected);
        theirs = std::min<decltype(ours)>(theirs, Clock::now() - middle);
        ours = std::min<decltype(ours)>(ours, middle - start);
    }
    if (!std::equal(found, found + count, expected)) fprintf(stderr, "%s is wrong\n", name), exit(1);
    printf("%s\t%f\t%f\n", name, ours.count(), theirs.count());
}

int blocks_for(int count, int threads) { return (count + threads - 1) / threads; }
__device__ int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A block-stride loop with a short-circuit test: the place of each row's label among its scores.
__global__ void place_label(const float *scores, const int *labels, int classes, int *places) {
    const float *row = scores + blockIdx.x * classes;
    int label = labels[blockIdx.x], ahead = 0;
    for (int i = threadIdx.x; i < classes; i += blockDim.x)
        if (row[i] > row[label] || (i > label && row[i] == row[label])) ahead++;
    for (int distance = 16; distance > 0; distance /= 2) ahead += __shfl_down_sync(~0u, ahead, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(places + blockIdx.x, ahead);
}

void block_stride(int rows, int classes) {
    float *scores = numbers<float>(rows * classes, 50000);
    int *labels = numbers<int>(rows, classes);
    auto kernel = [=](int *out) { place_label<<<rows, 192>>>(scores, labels, classes, out); };
    race<int>("block_stride", rows, kernel, [=](int *out) {
        for (int r = 0; r < rows; r++) {
            const float *row = scores + r * classes;
            int label = labels[r], ahead = 0;
            for (int i = 0; i < classes; i++) ahead += (row[i] > row[label]) | ((i > label) & (row[i] == row[label]));
            out[r] += ahead;
        }
    });
}

// Blocks that run down a column, so that neighbouring bytes belong to neighbouring blocks.
BOTH void mix_layers(const double *in, double *out, int cell, int cells) {
    for (int layer = 0; layer < 3; layer++)
        out[layer * cells + cell] = 0.75 * in[layer * cells + cell] + 0.25 * in[(layer + 1) * cells + cell];
}

__global__ void mix_columns(const double *in, int rows, int columns, double *out) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows) mix_layers(in, out, row * columns + thread_number(), rows * columns);
}

void column_block(int rows, int columns) {
    int cells = rows * columns;
    double *in = numbers<double>(4 * cells, 1000);
    dim3 grid(columns, blocks_for(rows, 128));
    auto kernel = [=](double *out) { mix_columns<<<grid, dim3(1, 128)>>>(in, rows, columns, out); };
    race<double>("column_block", 3 * cells, kernel, [=](double *out) {
        for (int cell = 0; cell < cells; cell++) mix_layers(in, out, cell, cells);
    });
}

// Global atomics without contention: a block for each document counts its words.
__global__ void count_words(const short *words, int length, int vocabulary, unsigned *counts) {
    for (int i = threadIdx.x; i < length; i += blockDim.x)
        atomicAdd(counts + blockIdx.x * vocabulary + words[blockIdx.x * length + i], 1);
}

void global_atomics(int documents, int length, int vocabulary) {
    short *words = numbers<short>(documents * length, vocabulary);
    auto kernel = [=](unsigned *out) { count_words<<<documents, 96>>>(words, length, vocabulary, out); };
    race<unsigned>("global_atomics", documents * vocabulary, kernel, [=](unsigned *out) {
        for (int document = 0; document < documents; document++)
            for (int i = 0; i < length; i++) out[document * vocabulary + words[document * length + i]]++;
    });
}

// A constant table that is declared in the kernel, which nvcc has each thread copy to local memory.
#define DIGITS "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

template <class Table> BOTH unsigned four_digits(const Table &digits, unsigned number) {
    unsigned text = 0;
    for (int place = 0; place < 4; place++, number /= 32) text = text << 8 | digits[number % 32];
    return text;
}

__global__ void write_numbers(const unsigned *in, int count, unsigned *out) {
    const char digits[] = DIGITS;
    if (int i = thread_number(); i < count) out[i] = four_digits(digits, in[i]);
}

void local_table(int count) {
    unsigned *in = numbers<unsigned>(count, 1 << 20);
    auto kernel = [=](unsigned *out) { write_numbers<<<blocks_for(count, 256), 256>>>(in, count, out); };
    race<unsigned>("local_table", count, kernel, [=](unsigned *out) {
        for (int i = 0; i < count; i++) out[i] = four_digits(DIGITS, in[i]);
    });
}

// `match`, as in a radix sort: each lane's rank among those of its warp with the same digit.
__global__ void rank_digits(const unsigned *digits, int *ranks) {
    unsigned equals = __match_any_sync(~0u, digits[thread_number()]);
    ranks[thread_number()] = __popc(equals & ((1u << threadIdx.x % 32) - 1));
}

void match(int warps) {
    unsigned *digits = numbers<unsigned>(32 * warps, 16);
    race<int>("match", 32 * warps, [=](int *out) { rank_digits<<<warps / 4, 128>>>(digits, out); }, [=](int *out) {
        for (int warp = 0; warp < warps; warp++) {
            int seen[16] = {};
            for (int i = 32 * warp; i < 32 * warp + 32; i++) out[i] = seen[digits[i]]++;
        }
    });
}

// Records of three floats in blocks of 8x8, over a sprite whose place and size change with each launch.
struct Sprite { int first, width, height; };

BOTH void fade(const float *in, float *out, int pixel) {
    float3 colour = reinterpret_cast<const float3 *>(in)[pixel];
    reinterpret_cast<float3 *>(out)[pixel] = {0.25f * colour.x + 9, 0.5f * colour.y + 4, 0.75f * colour.z};
}

__global__ void draw(const float *in, int pitch, Sprite sprite, float *out) {
    int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < sprite.width && y < sprite.height) fade(in, out, sprite.first + y * pitch + x);
}

void records(int pitch) {
    float *in = numbers<float>(3 * pitch * pitch, 256);
    std::vector<Sprite> sprites;
    for (int i = 0; i < 90; i++) sprites.push_back({3 * i * pitch + 2 * i, 180 - i, 60 + i});
    race<float>("records", 3 * pitch * pitch, [&](float *out) {
        for (Sprite it : sprites) draw<<<dim3(blocks_for(it.width, 8), blocks_for(it.height, 8)), dim3(8, 8)>>>(in, pitch, it, out);
    }, [&](float *out) {
        for (Sprite it : sprites)
            for (int y = 0; y < it.height; y++)
                for (int x = 0; x < it.width; x++) fade(in, out, it.first + y * pitch + x);
    });
}

// A search that each thread makes alone, with a stack in local memory: the queens that follow four given ones.
BOTH int complete_queens(int start) {
    constexpr int SIDE = 10, GIVEN = 4;
    signed char files[SIDE];
    auto is_safe = [&](int rank) {
        for (int other = 0; other < rank; other++)
            if (files[other] == files[rank] || abs(files[other] - files[rank]) == rank - other) return false;
        return true;
    };
    for (int rank = 0; rank < GIVEN; rank++, start /= SIDE)
        if (files[rank] = start % SIDE; !is_safe(rank)) return 0;
    int solutions = 0;
    files[GIVEN] = -1;
    for (int rank = GIVEN; rank >= GIVEN;) {
        if (++files[rank] == SIDE) rank--;
        else if (!is_safe(rank)) continue;
        else if (rank == SIDE - 1) solutions++;
        else files[++rank] = -1;
    }
    return solutions;
}

__global__ void queens(int *solutions) { solutions[thread_number()] = complete_queens(thread_number()); }

void private_search() {
    race<int>("private_search", 10000, [](int *out) { queens<<<100, 100>>>(out); }, [](int *out) {
        for (int start = 0; start < 10000; start++) out[start] = complete_queens(start);
    });
}

// A tree scan in a small block: 64 threads take the running maxima of one segment of 128 after another.
__global__ void running_maxima(const int *in, int segments, int *out) {
    __shared__ int nodes[128];
    for (int segment = blockIdx.x; segment < segments; segment += gridDim.x) {
        for (int i = threadIdx.x; i < 128; i += 64) nodes[i] = in[128 * segment + i];
        for (int span = 1; span < 128; span *= 2) {
            __syncthreads();
            if (int last = 2 * span * (threadIdx.x + 1) - 1; last < 128) nodes[last] = max(nodes[last], nodes[last - span]);
        }
        for (int span = 32; span > 0; span /= 2) {
            __syncthreads();
            if (int last = 2 * span * (threadIdx.x + 1) - 1; last + span < 128)
                nodes[last + span] = max(nodes[last + span], nodes[last]);
        }
        __syncthreads();
        for (int i = threadIdx.x; i < 128; i += 64) out[128 * segment + i] = nodes[i];
    }
}

void tree_scan(int segments) {
    int *in = numbers<int>(128 * segments, 1 << 30);
    auto kernel = [=](int *out) { running_maxima<<<300, 64>>>(in, segments, out); };
    race<int>("tree_scan", 128 * segments, kernel, [=](int *out) {
        for (int first = 0; first < 128 * segments; first += 128)
            for (int i = first, most = 0; i < first + 128; i++) out[i] = most = std::max(most, in[i]);
    });
}

// Blocks of five threads, each of which has a record whose length is a parameter.
BOTH void differences(const float *in, float *out, int first) {
    for (int field = 0; field < 6; field++) out[first + field] = 3 * in[first + field + 1] - in[first + field];
}

__global__ void differentiate(const float *in, int fields, float *out) { differences(in, out, thread_number() * fields); }

void tiny_block(int blocks, int fields) {
    float *in = numbers<float>(5 * blocks * fields, 1000);
    auto kernel = [=](float *out) { differentiate<<<blocks, 5>>>(in, fields, out); };
    race<float>("tiny_block", 5 * blocks * fields, kernel, [=](float *out) {
        for (int record = 0; record < 5 * blocks; record++) differences(in, out, record * fields);
    });
}

// A flat index that / and % take apart: the slopes of a field on a torus.
__global__ void slopes(const float *in, int rows, int columns, float *out) {
    int cell = thread_number(), row = cell / columns, column = cell % columns;
    if (row >= rows) return;
    auto near = [=](int down, int across) { return in[(row + down + rows) % rows * columns + (column + across + columns) % columns]; };
    out[cell] = near(0, 1) - near(0, -1) + near(1, 0) - near(-1, 0);
}

void flat_index(int rows, int columns) {
    float *in = numbers<float>(rows * columns, 1000);
    auto kernel = [=](float *out) { slopes<<<blocks_for(rows * columns, 256), 256>>>(in, rows, columns, out); };
    race<float>("flat_index", rows * columns, kernel, [=](float *out) {
        for (int row = 0; row < rows; row++) {
            const float *here = in + row * columns, *below = in + (row + 1) % rows * columns;
            const float *above = in + (row + rows - 1) % rows * columns;
            for (int x = 0; x < columns; x++)
                out[row * columns + x] = here[x < columns - 1 ? x + 1 : 0] - here[x > 0 ? x - 1 : columns - 1] + below[x] - above[x];
        }
    });
}

// Fetches from a texture that clamps its coordinates: a blur along the rows.
__global__ void blur(cudaTextureObject_t image, int rows, int columns, float *out) {
    int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows) return;
    float sum = 0;
    for (int tap = -3; tap <= 3; tap++) sum += (4 - abs(tap)) * tex2D<float>(image, x + tap + 0.5f, y + 0.5f);
    out[y * columns + x] = sum;
}

void texture_fetch(int rows, int columns) {
    float *in = numbers<float>(rows * columns, 256);
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {in, cudaCreateChannelDesc<float>(), size_t(columns), size_t(rows), columns * sizeof(float)};
    cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}};
    cudaTextureObject_t image;
    if (cudaCreateTextureObject(&image, &resource, &sampling, nullptr)) exit(1);
    dim3 grid(blocks_for(columns, 16), blocks_for(rows, 12));
    auto kernel = [=](float *out) { blur<<<grid, dim3(16, 12)>>>(image, rows, columns, out); };
    race<float>("texture_fetch", rows * columns, kernel, [=](float *out) {
        for (int y = 0; y < rows; y++) {
            for (int x = 0; x < columns; x++) {
                float sum = 0;
                for (int tap = -3; tap <= 3; tap++) sum += (4 - abs(tap)) * in[y * columns + std::clamp(x + tap, 0, columns - 1)];
                out[y * columns + x] = sum;
            }
        }
    });
}

int main(int count, char **words) {
    chosen.assign(words + 1, words + count);
    block_stride(1500, 3001);
    column_block(250, 300);
    global_atomics(80, 12000, 300);
    local_table(500'009);
    match(15000);
    records(450);
    private_search();
    tree_scan(8000);
    tiny_block(20000, 7);
    flat_index(900, 811);
    texture_fetch(300, 640);
}
