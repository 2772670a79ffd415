// A layer of a convolutional network in blocks of 14x14, with loops whose bounds are parameters.
extern "C" __global__ void conv_layer(int channels, int side, int window, const float *in, const float *weights,
                                      const float *biases, float *out) {
    index_t x = blockIdx.x * blockDim.x + threadIdx.x;
    index_t y = blockIdx.y * blockDim.y + threadIdx.y;
    int filter = blockIdx.z, out_side = side - window + 1;
    if (x >= out_side || y >= out_side) return;
    float sum = biases[filter];
    for (int c = 0; c < channels; c++)
        for (int dy = 0; dy < window; dy++)
            for (int dx = 0; dx < window; dx++)
                sum += in[(c * side + y + dy) * side + x + dx] * weights[((filter * channels + c) * window + dy) * window + dx];
    out[(filter * out_side + y) * out_side + x] = fmaxf(sum, 0.0f);
}
