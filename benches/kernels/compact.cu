// A tree scan, up and then down, by which 64 threads pack those of 128 values that pass a threshold.
extern "C" __global__ void compact(int n, float threshold, const float *in, float *out, int *counts) {
    __shared__ int tree[128];
    int t = threadIdx.x, size = 2 * blockDim.x;
    index_t first = blockIdx.x * size;
    for (int i = t; i < size; i += blockDim.x) tree[i] = first + i < n && in[first + i] > threshold;
    for (int span = 1; span < size; span *= 2) {
        __syncthreads();
        int right = 2 * span * (t + 1) - 1;
        if (right < size) tree[right] += tree[right - span];
    }
    if (t == 0) counts[blockIdx.x] = tree[size - 1], tree[size - 1] = 0;
    for (int span = size / 2; span > 0; span /= 2) {
        __syncthreads();
        int right = 2 * span * (t + 1) - 1;
        if (right < size) {
            int before = tree[right];
            tree[right] += tree[right - span];
            tree[right - span] = before;
        }
    }
    __syncthreads();
    for (int i = t; i < size; i += blockDim.x)
        if (first + i < n && in[first + i] > threshold) out[first + tree[i]] = in[first + i];
}
