// A thread for each row of a matrix, which sums into global memory.
extern "C" __global__ void gemv(int rows, int columns, const float *matrix, const float *x, float *y) {
    index_t row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        y[row] = 0;
        for (int column = 0; column < columns; column++) y[row] += matrix[row * columns + column] * x[column];
    }
}
