// Modules that are large enough to be parsed a kernel at a time. It is built twice, with PART 0 and 1, and the two
// objects are linked with or without -rdc. Names that are private to a part are the same in both.
#include <cstdio>
#include <cstdlib>
#include <utility>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

using Function = int (*)(int);
constexpr int KERNELS = 60;

static __device__ int counter = 100 * PART;
static __constant__ int table[300] = {PART + 1, 20, 30};
static __device__ int *counter_address = &counter;
static __device__ Function chosen;

static __device__ __noinline__ int twice(int value) { return 2 * value; }

template <int N> __host__ __device__ unsigned churn(unsigned value) {
#pragma unroll
    for (int round = 0; round < 50; round++) value = (value ^ value >> 7) * (2 * (N + round) + 1);
    return value;
}

template <int N> static __global__ void bulk(unsigned *value) {
    *value = churn<N>(*value) + twice(table[N % 3]);
    ++*counter_address;
}

// Only this kernel takes the function's address, and only the next one calls it.
static __global__ void choose() { chosen = twice; }
static __global__ void call(int *value) { *value = chosen(*value); }

static __global__ void stray(int *address) {
    *address = 1;  // The fault is on this line.
}

template <int... N> static void run_each(unsigned *value, std::integer_sequence<int, N...>) {
    auto check = [&](auto kernel, unsigned expected) {
        kernel<<<1, 1>>>(value);
        EXPECT(!cudaDeviceSynchronize() && *value == expected);
    };
    (check(bulk<N>, churn<N>(*value) + 2 * (N % 3 ? 10 + N % 3 * 10 : PART + 1)), ...);
}

// `between` uses the other part, after which this one's text has to be unpacked again.
#define JOIN(a, b) a##b
#define RUN(part) JOIN(run_, part)
void RUN(PART)(void (*between)()) {
    unsigned *value;
    EXPECT(!cudaMallocManaged(&value, sizeof *value));
    *value = 1;
    run_each(value, std::make_integer_sequence<int, 3>());
    between();
    run_each(value, std::make_integer_sequence<int, KERNELS>());
    int count;
    EXPECT(!cudaMemcpyFromSymbol(&count, counter, sizeof count) && count == 100 * PART + 3 + KERNELS);
    if (getenv("STRAY")) stray<<<1, 1>>>(nullptr), exit(cudaDeviceSynchronize() != 0);

    *value = 21;
    choose<<<1, 1>>>();
    call<<<1, 1>>>((int *)value);
    EXPECT(!cudaDeviceSynchronize() && *value == 42);
}

#if PART == 0
void run_1(void (*between)());

int main() {
    run_0([] { run_1([] {}); });
    puts("passed");
}
#endif
