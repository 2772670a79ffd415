__device__ float clamp(float x, float limit) {
    if (x > limit)
        return limit;
    if (x < -limit)
        return -limit;
    return x;
}

__global__ void sums(float *out, int n) {
    if (threadIdx.x >= n)
        return;
    float sum = 0;
    for (int i = 0; i < threadIdx.x; i++)
        sum += i;
    out[threadIdx.x] = clamp(sum, 10);
}

__global__ void unused(float *out) {
    out[0] = 0;
}

int main() {
    float *out;
    cudaMalloc(&out, 8 * sizeof(float));
    sums<<<1, 32>>>(out, 8);
    return cudaDeviceSynchronize();
}
