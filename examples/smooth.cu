// A kernel with a race that a GPU seldom shows: docs/check.md finds it.
__global__ void fill(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x; }

__global__ void smooth(float *values) {
    __shared__ float tile[64];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    tile[t] = values[i];
    __syncwarp();
    if (t < 63) values[i] = (tile[t] + tile[t + 1]) / 2;
}

int main() {
    float *values;
    cudaMalloc(&values, 128 * sizeof(float));
    fill<<<2, 64>>>(values);
    smooth<<<2, 64>>>(values);
    return cudaDeviceSynchronize();
}
