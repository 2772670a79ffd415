// A block of 96 threads for each row. Its first thread adds up the others' sums.
extern "C" __global__ void layer_norm(int width, const float *in, const float *scale, const float *shift, float *out) {
    __shared__ float sums[96];
    __shared__ float squares[96];
    __shared__ float moments[2];
    index_t first = blockIdx.x * width;
    float sum = 0, square = 0;
    for (index_t i = threadIdx.x; i < width; i += blockDim.x) {
        float x = in[first + i];
        sum += x, square += x * x;
    }
    sums[threadIdx.x] = sum, squares[threadIdx.x] = square;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int other = 1; other < blockDim.x; other++) sum += sums[other], square += squares[other];
        float mean = sum / width;
        moments[0] = mean, moments[1] = rsqrtf(square / width - mean * mean + 1e-5f);
    }
    __syncthreads();
    for (index_t i = threadIdx.x; i < width; i += blockDim.x)
        out[first + i] = (in[first + i] - moments[0]) * moments[1] * scale[i] + shift[i];
}
