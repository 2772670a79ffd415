// The patches of a padded image become the columns of a matrix.
extern "C" __global__ void im2col(int channels, int height, int width, int window, int stride, int padding,
                                  const float *image, float *matrix) {
    int out_height = (height + 2 * padding - window) / stride + 1, out_width = (width + 2 * padding - window) / stride + 1;
    index_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= channels * out_height * out_width) return;
    int x = i % out_width, y = i / out_width % out_height, channel = i / (out_width * out_height);
    float *to = matrix + (channel * window * window * out_height + y) * out_width + x;
    for (int dy = 0; dy < window; dy++) {
        for (int dx = 0; dx < window; dx++) {
            int row = y * stride - padding + dy, column = x * stride - padding + dx;
            bool inside = row >= 0 && column >= 0 && row < height && column < width;
            *to = inside ? image[(channel * height + row) * width + column] : 0.0f;
            to += out_height * out_width;
        }
    }
}
