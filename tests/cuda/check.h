// What the self-checking programs share. Each runs the case that its argument names.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using s64 = long long;
constexpr u32 ALL_LANES = 0xffffffff;

#define BOTH __host__ __device__

struct Case {
    static inline Case *last;
    const char *name;
    void (*run)();
    Case *previous;
    Case(const char *name, void (*run)()) : name(name), run(run), previous(last) { last = this; }
};

#define CASE(name)                           \
    void case_##name();                      \
    Case entry_##name(#name, case_##name);   \
    void case_##name()

// A run on a GPU is rare, so it goes on after a failure, to find the others too.
inline bool has_failed;
#ifdef GO_ON_AFTER_FAILURES
#define FAIL(...) (fprintf(stderr, __VA_ARGS__), void(has_failed = true))
#else
#define FAIL(...) (fprintf(stderr, __VA_ARGS__), exit(1))
#endif

#define EXPECT_EQ(actual, expected) expect_eq(actual, expected, #actual, __LINE__)
inline void expect_eq(s64 actual, s64 expected, const char *what, int line) {
    if (actual != expected) FAIL("line %d: %s is %lld, not %lld\n", line, what, actual, expected);
}

#define OK(call) EXPECT_EQ(call, cudaSuccess)
#define FINISH() (OK(cudaGetLastError()), OK(cudaDeviceSynchronize()))
// The call must fail in this way, and leave the error for one cudaGetLastError.
#define REFUSED(call, error) \
    (EXPECT_EQ(call, error), EXPECT_EQ(cudaGetLastError(), error), OK(cudaGetLastError()))

// A program that includes <cuda.h> first reaches the driver API through dlopen, as its clients do.
#ifdef CU_STREAM_LEGACY
#include <dlfcn.h>
inline void *symbol(const char *name) {
    static void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *found = library ? dlsym(library, name) : nullptr;
    if (!found) FAIL("%s\n", dlerror());
    return found;
}

// The header's macros choose the versioned name, and its declaration gives the type.
#define NAME(function) #function
#define CU(function, ...) ((decltype(&function))symbol(NAME(function)))(__VA_ARGS__)
#define DO(function, ...) OK(CU(function, ##__VA_ARGS__))
#endif

template <class T> T *zeros(size_t count) {
    T *buffer;
    OK(cudaMallocManaged(&buffer, count * sizeof(T)));
    memset((void *)buffer, 0, count * sizeof(T));
    return buffer;
}

BOTH inline u32 volume(dim3 shape) { return shape.x * shape.y * shape.z; }

BOTH inline u32 scramble(u32 x) {
    x = (x + 1) * 0x9e3779b1u;
    return (x ^ x >> 15) * 0x85ebca6bu;
}

__device__ inline u32 thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ inline u32 block_rank() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

// Shapes that fill no vector, rows shorter than a vector, and the largest block.
const dim3 SHAPES[] = {1, 33, {7, 5, 3}, {8, 8}, {16, 16}, {1, 1, 64}, 96, 1024};

template <class F> __global__ void each_thread(F body) { body(thread_rank(), block_rank()); }

// Runs `body(thread, block)` on the device.
template <class F> void launch(dim3 grid, dim3 block, F body) {
    each_thread<<<grid, block>>>(body);
    FINISH();
}

template <class F> __global__ void store_each(u64 *results, F body) {
    u32 thread = thread_rank(), block = block_rank();
    results[block * volume(blockDim) + thread] = body(thread, block);
}

// `device(thread, block)` on the device must equal `host(thread, block)` on the host.
template <class Device, class Host>
void expect_each(dim3 grid, dim3 block, Device device, Host host, int line = __builtin_LINE()) {
    u32 threads = volume(block);
    u64 *results = zeros<u64>(volume(grid) * threads);
    store_each<<<grid, block>>>(results, device);
    FINISH();
    for (u32 i = 0; i < volume(grid) * threads; i++) {
        u64 expected = host(i % threads, i / threads);
        if (results[i] != expected)
            FAIL("line %d: thread %u of block %u, of shape %ux%ux%u, has %#llx, not %#llx\n", line, i % threads,
                 i / threads, block.x, block.y, block.z, results[i], expected);
    }
    OK(cudaFree(results));
}

// The same function must give the same results on the device as on the host, in every block shape.
template <auto function> void expect_same(int line = __builtin_LINE()) {
    auto device = [] __device__(u32 thread, u32 block) { return function(thread, block); };
    for (dim3 shape : SHAPES) expect_each(2, shape, device, function, line);
}

int main(int argc, char **argv) {
    for (Case *c = Case::last; c; c = c->previous)
        if (argc == 2 && !strcmp(argv[1], c->name)) return c->run(), has_failed || puts("passed") < 0;
    fprintf(stderr, "usage: %s CASE\n", argv[0]);
    return 1;
}
