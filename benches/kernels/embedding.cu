// Rows of a table, picked by token and added to those of the positions. Token 0 is padding.
extern "C" __global__ void embedding(int count, int context, int width, const long *tokens, const float *table,
                                     const float *positions, float *out) {
    index_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count * width) return;
    int place = i / width, feature = i % width;
    long token = tokens[place];
    out[i] = token == 0 ? 0.0f : table[token * width + feature] + positions[place % context * width + feature];
}
