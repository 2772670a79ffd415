// Bilinear scaling of interleaved bytes to planes of floats, as before a neural network.
extern "C" __global__ void resize(int in_width, int in_height, int width, int height, int channels,
                                  const unsigned char *in, float *out) {
    index_t x = blockIdx.x * blockDim.x + threadIdx.x;
    index_t y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float from_x = fmaxf(((int)x + 0.5f) * in_width / width - 0.5f, 0.0f);
    float from_y = fmaxf(((int)y + 0.5f) * in_height / height - 0.5f, 0.0f);
    int left = (int)from_x, top = (int)from_y;
    int right = min(left + 1, in_width - 1), bottom = min(top + 1, in_height - 1);
    float across = from_x - left, down = from_y - top;
    for (int c = 0; c < channels; c++) {
        float upper = (1 - across) * in[(top * in_width + left) * channels + c] +
                      across * in[(top * in_width + right) * channels + c];
        float lower = (1 - across) * in[(bottom * in_width + left) * channels + c] +
                      across * in[(bottom * in_width + right) * channels + c];
        out[(c * height + y) * width + x] = ((1 - down) * upper + down * lower) / 255;
    }
}
