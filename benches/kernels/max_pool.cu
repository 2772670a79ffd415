// Windows that are cut off at the border: the largest element of each, and its place.
extern "C" __global__ void max_pool(int count, int height, int width, int out_height, int out_width, int window,
                                    int stride, int padding, const float *in, float *out, int *places) {
    for (index_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        int x = i % out_width, y = i / out_width % out_height, plane = i / out_width / out_height;
        int top = y * stride - padding, left = x * stride - padding;
        int bottom = min(top + window, height), right = min(left + window, width);
        const float *image = in + plane * height * width;
        float largest = -1e30f;
        int place = -1;
        for (int row = max(top, 0); row < bottom; row++) {
            for (int column = max(left, 0); column < right; column++) {
                if (image[row * width + column] > largest) {
                    place = row * width + column;
                    largest = image[place];
                }
            }
        }
        out[i] = largest;
        places[i] = place;
    }
}
