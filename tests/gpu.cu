// Prints the first GPU's compute capability and its name, for `on-gpu`.
#include <cstdio>

int main() {
    cudaDeviceProp gpu;
    if (cudaError_t error = cudaGetDeviceProperties(&gpu, 0))
        return fprintf(stderr, "there is no GPU to test: %s\n", cudaGetErrorString(error)), 2;
    printf("%d%d %s\n", gpu.major, gpu.minor, gpu.name);
}
