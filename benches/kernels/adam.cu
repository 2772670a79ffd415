// A grid-stride loop with 64-bit indices: one step of the AdamW optimiser.
extern "C" __global__ void adam(int n, float rate, float beta1, float beta2, float decay, const float *gradients,
                                float *weights, float *means, float *variances) {
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (long)gridDim.x * blockDim.x) {
        float gradient = gradients[i];
        float mean = beta1 * means[i] + (1 - beta1) * gradient;
        float variance = beta2 * variances[i] + (1 - beta2) * gradient * gradient;
        means[i] = mean;
        variances[i] = variance;
        weights[i] -= rate * (mean / (sqrtf(variance) + 1e-8f) + decay * weights[i]);
    }
}
