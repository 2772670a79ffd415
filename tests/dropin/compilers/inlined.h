__device__ __forceinline__ int third(const int *values) {
    return values[2];  // third
}
