// A flat index taken apart by / and %: one step of the wave equation on a torus.
extern "C" __global__ void wave(int width, int height, float courant, const float *before, const float *now,
                                float *next) {
    index_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= width * height) return;
    int row = i / width, column = i % width;
    int up = (row + height - 1) % height, down = (row + 1) % height;
    int left = (column + width - 1) % width, right = (column + 1) % width;
    float around = now[up * width + column] + now[down * width + column] + now[row * width + left] +
                   now[row * width + right];
    next[i] = 2 * now[i] - before[i] + courant * (around - 4 * now[i]);
}
