// A filter down each column, unrolled a thousand times and launched once, so that nearly all the time is compiling.
constexpr int ROWS = 1000, COLUMNS = 96;

__global__ void filter(unsigned *image) {
    unsigned level = 0;
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        unsigned &pixel = image[row * COLUMNS + threadIdx.x];
        pixel = level = level / 2 + pixel;
    }
}

int main() {
    unsigned *image, levels[COLUMNS] = {};
    if (cudaMallocManaged(&image, ROWS * COLUMNS * sizeof *image)) return 1;
    for (int i = 0; i < ROWS * COLUMNS; i++) image[i] = i % 251;
    filter<<<1, COLUMNS>>>(image);
    if (cudaDeviceSynchronize()) return 1;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        if (image[i] != (levels[i % COLUMNS] = levels[i % COLUMNS] / 2 + i % 251)) return 1;
}
