// Template code as a unit test has it. Built with -G, it is hundreds of small functions that each run once.
struct Dual { unsigned value, slope; };

// A balanced tree of sums and products, with its derivative.
template <unsigned FIRST, unsigned COUNT> __host__ __device__ Dual evaluate(const Dual &x) {
    if constexpr (COUNT == 1) {
        return {x.value + FIRST, x.slope};
    } else {
        Dual a = evaluate<FIRST, COUNT / 2>(x), b = evaluate<FIRST + COUNT / 2, COUNT - COUNT / 2>(x);
        if constexpr (FIRST % 3 == 0) return {a.value + b.value, a.slope + b.slope};
        else return {a.value * b.value, a.value * b.slope + a.slope * b.value};
    }
}

__host__ __device__ unsigned slope_at(unsigned x) { return evaluate<0, 400>({x, 1}).slope; }

__global__ void slopes(unsigned *out) { out[threadIdx.x] = slope_at(threadIdx.x); }

int main() {
    unsigned *out;
    if (cudaMallocManaged(&out, 96 * sizeof *out)) return 1;
    slopes<<<1, 96>>>(out);
    if (cudaDeviceSynchronize()) return 1;
    for (unsigned x = 0; x < 96; x++)
        if (out[x] != slope_at(x)) return 1;
}
