// Solves Poisson's equation by conjugate gradients: a few hundred short launches, steered by the host.
#include <cmath>

constexpr int SIDE = 150, CELLS = SIDE * SIDE, THREADS = 128, BLOCKS = (CELLS + THREADS - 1) / THREADS;

__host__ __device__ double laplacian(const double *field, int side, int i) {
    int x = i % side, y = i / side;
    return 4 * field[i] - (x > 0 ? field[i - 1] : 0) - (x < side - 1 ? field[i + 1] : 0) -
           (y > 0 ? field[i - side] : 0) - (y < side - 1 ? field[i + side] : 0);
}

__global__ void apply(int side, const double *in, double *out) {
    if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < side * side) out[i] = laplacian(in, side, i);
}

__global__ void combine(int n, double a, const double *x, double b, double *y) {
    if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) y[i] = a * x[i] + b * y[i];
}

__global__ void add_products(int n, const double *x, const double *y, double *total) {
    double sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

int main() {
    double *solution;
    if (cudaMallocManaged(&solution, (4 * CELLS + 1) * sizeof(double))) return 1;
    double *residual = solution + CELLS, *direction = residual + CELLS, *image = direction + CELLS, *total = image + CELLS;
    for (int i = 0; i < CELLS; i++) solution[i] = 0, residual[i] = direction[i] = 1;
    auto dot = [=](const double *x, const double *y) {
        cudaMemset(total, 0, sizeof *total);
        add_products<<<16, THREADS>>>(CELLS, x, y, total);
        return cudaDeviceSynchronize() ? NAN : *total;
    };
    for (double square = dot(residual, residual), last; square > 1e-12;) {
        apply<<<BLOCKS, THREADS>>>(SIDE, direction, image);
        double step = square / dot(direction, image);
        combine<<<BLOCKS, THREADS>>>(CELLS, step, direction, 1, solution);
        combine<<<BLOCKS, THREADS>>>(CELLS, -step, image, 1, residual);
        last = square, square = dot(residual, residual);
        combine<<<BLOCKS, THREADS>>>(CELLS, 1, residual, square / last, direction);
    }
    if (cudaDeviceSynchronize()) return 1;
    for (int i = 0; i < CELLS; i++)
        if (!(fabs(laplacian(solution, SIDE, i) - 1) < 1e-5)) return 1;
}
