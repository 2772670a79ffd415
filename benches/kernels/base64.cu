// A table that is declared in the kernel: each thread turns three bytes into four letters.
extern "C" __global__ void base64(int n, const unsigned char *in, unsigned char *out) {
    const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    index_t group = blockIdx.x * blockDim.x + threadIdx.x;
    int left = n - 3 * (int)group;
    if (left <= 0) return;
    unsigned bits = in[3 * group] << 16;
    if (left > 1) bits |= in[3 * group + 1] << 8;
    if (left > 2) bits |= in[3 * group + 2];
    for (int k = 0; k < 4; k++) out[4 * group + k] = k <= left ? letters[bits >> (18 - 6 * k) & 63] : '=';
}
