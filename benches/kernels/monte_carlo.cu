// A generator for each thread, with 64 bits of state: random paths of a price, and an option on their mean.
__device__ float unit_interval(unsigned long state) { return ((unsigned)(state >> 41) + 0.5f) / 8388608; }

extern "C" __global__ void monte_carlo(int paths, int steps, float drift, float volatility, float strike,
                                       unsigned long *states, float *payoffs) {
    index_t path = blockIdx.x * blockDim.x + threadIdx.x;
    if (path >= paths) return;
    unsigned long state = states[path];
    float price = 100, total = 0;
    for (int day = 0; day < steps; day++) {
        state = state * 6364136223846793005ul + 1442695040888963407ul;
        float radius = sqrtf(-2 * logf(unit_interval(state)));
        state = state * 6364136223846793005ul + 1442695040888963407ul;
        price *= expf(drift + volatility * radius * cosf(6.2831853f * unit_interval(state)));
        total += price;
    }
    states[path] = state;
    payoffs[path] = fmaxf(total / steps - strike, 0.0f);
}
