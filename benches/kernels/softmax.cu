// A block for each row: three block-stride loops, and two trees between them.
extern "C" __global__ void softmax(int width, const float *in, float *out) {
    __shared__ float partial[128];
    int t = threadIdx.x;
    const float *row = in + (long)blockIdx.x * width;
    float *result = out + (long)blockIdx.x * width;
    float largest = -1e30f;
    for (index_t i = t; i < width; i += blockDim.x) largest = fmaxf(largest, row[i]);
    partial[t] = largest;
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (t < stride) partial[t] = fmaxf(partial[t], partial[t + stride]);
    }
    __syncthreads();
    largest = partial[0];
    __syncthreads();
    float sum = 0;
    for (index_t i = t; i < width; i += blockDim.x) {
        result[i] = expf(row[i] - largest);
        sum += result[i];
    }
    partial[t] = sum;
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (t < stride) partial[t] += partial[t + stride];
    }
    __syncthreads();
    for (index_t i = t; i < width; i += blockDim.x) result[i] /= partial[0];
}
