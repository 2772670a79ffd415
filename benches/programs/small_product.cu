// Times a 16x16 product against an empty launch: each with its own synchronisation, and queued by the thousand.
#include <algorithm>
#include <chrono>
#include <cstdio>

// The benchmark's toolkit has no header of cuBLAS.
extern "C" int cublasCreate_v2(void **);
extern "C" int cublasSgemm_v2(void *, int, int, int, int, int, const float *, const float *, int, const float *, int,
                              const float *, float *, int);

__global__ void empty() {}

template <class Call> double microseconds(Call call, int queued) {
    constexpr int CALLS = 4000;
    auto start = std::chrono::steady_clock::now();
    for (int i = 1; i <= CALLS; i++) {
        call();
        if (i % queued == 0 && cudaDeviceSynchronize()) exit(1);
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / CALLS;
}

int main() {
    void *handle;
    float *a, *c, one = 1, zero = 0;
    if (cublasCreate_v2(&handle) || cudaMallocManaged(&a, 1024) || cudaMallocManaged(&c, 1024)) return 1;
    std::fill_n(a, 256, 2);
    auto multiply = [&] { cublasSgemm_v2(handle, 0, 0, 16, 16, 16, &one, a, 16, a, 16, &zero, c, 16); };
    printf("\n%-32s%10s%10s%8s\n", "microseconds", "Sgemm 16", "launch", "ratio");
    for (int queued : {1, 1000}) {
        double product = 1e9, launch = 1e9;
        for (int round = 0; round < 20; round++) {
            product = std::min(product, microseconds(multiply, queued));
            launch = std::min(launch, microseconds([] { empty<<<1, 1>>>(); }, queued));
        }
        printf("%-32s%10.3f%10.3f%8.2f\n", queued == 1 ? "awaited" : "queued", product, launch, product / launch);
    }
    return c[255] != 64;
}
