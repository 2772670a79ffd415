// Blocks that run down a column, in double precision: the new depth of each cell from the flow across its sides.
extern "C" __global__ void shallow_water(int rows, int columns, float interval, const double *depth, const double *u,
                                         const double *v, double *next) {
    index_t column = blockIdx.x * blockDim.x + threadIdx.x;
    index_t row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < 1 || row >= rows - 1 || column < 1 || column >= columns - 1) return;
    index_t i = row * columns + column;
    double across = depth[i + 1] * u[i + 1] - depth[i - 1] * u[i - 1];
    double along = depth[i + columns] * v[i + columns] - depth[i - columns] * v[i - columns];
    next[i] = depth[i] - 0.5 * interval * (across + along);
}
