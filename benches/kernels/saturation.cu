// RGB bytes in padded rows: each colour moves away from its grey, in fixed point.
extern "C" __global__ void saturation(int width, int height, int pitch, int gain, const unsigned char *in,
                                      unsigned char *out) {
    index_t x = blockIdx.x * blockDim.x + threadIdx.x;
    index_t y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const unsigned char *pixel = in + y * pitch + 3 * x;
    int grey = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8;
    for (int channel = 0; channel < 3; channel++) {
        int value = grey + (pixel[channel] - grey) * gain / 256;
        out[y * pitch + 3 * x + channel] = value < 0 ? 0 : value > 255 ? 255 : value;
    }
}
