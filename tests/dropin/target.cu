// Prints the device's compute capability, and the __CUDA_ARCH__ of the code that ran on it. Each argument names a
// library built from this file, whose code then runs too: `early:` loads it before the device is looked at.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

static __global__ void report_target(int *result) {
#ifdef __CUDA_ARCH__
    *result = __CUDA_ARCH__;
#endif
}

// Gives the target, or minus the error.
static int run() {
    int *result;
    cudaMallocManaged(&result, sizeof *result);
    report_target<<<1, 1>>>(result);
    cudaError_t error = cudaGetLastError();
    return error ? -error : (cudaDeviceSynchronize(), *result);
}

#ifdef LIBRARY
extern "C" int run_library() { return run(); }

#ifdef LOOKS_AT_ONCE
static int major_at_load = [] {
    int major;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    return major;
}();
#endif
#else
int main(int argc, char **argv) {
    // None of these depends on the architecture, so they leave the choice open.
    int count, warp;
    void *memory;
    cudaGetDeviceCount(&count);
    cudaMalloc(&memory, 4);
    cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0);
    for (int i = 1; i < argc; i++)
        if (!strncmp(argv[i], "early:", 6)) dlopen(argv[i] += 6, RTLD_NOW);

    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    printf("%d.%d %d", device.major, device.minor, run());
    for (int i = 1; i < argc; i++) printf(" %d", ((int (*)())dlsym(dlopen(argv[i], RTLD_NOW), "run_library"))());
    puts("");
}
#endif
