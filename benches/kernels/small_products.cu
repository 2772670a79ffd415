// Tiny blocks: each has 5x5 threads, and multiplies two matrices of that size.
extern "C" __global__ void small_products(int side, const float *a, const float *b, float *c) {
    __shared__ float left[8][8];
    __shared__ float right[8][8];
    index_t row = threadIdx.y, column = threadIdx.x, i = (blockIdx.x * side + row) * side + column;
    left[row][column] = a[i];
    right[row][column] = b[i];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < side; k++) sum += left[row][k] * right[k][column];
    c[i] = sum;
}
