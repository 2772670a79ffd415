// A sum of two tensors with any strides, as frameworks write it: a thread has two elements, and an offset
// calculator takes their indices apart by multiplying. Here the second tensor is broadcast along the middle axis.
__device__ unsigned quotient(unsigned n, unsigned reciprocal, int shift) { return (__umulhi(n, reciprocal) + n) >> shift; }

extern "C" __global__ void strided_add(int n, int size0, int reciprocal0, int shift0, int size1, int reciprocal1,
                                       int shift1, int a0, int a1, int a2, int b0, int b1, int b2, const float *a,
                                       const float *b, float *out) {
    index_t i = blockIdx.x * 256 + threadIdx.x;
#pragma unroll
    for (int turn = 0; turn < 2; turn++, i += 128) {
        if (i < n) {
            unsigned rest = quotient(i, reciprocal0, shift0), i0 = i - rest * size0;
            unsigned i2 = quotient(rest, reciprocal1, shift1), i1 = rest - i2 * size1;
            out[i] = a[i0 * a0 + i1 * a1 + i2 * a2] + b[i0 * b0 + i1 * b1 + i2 * b2];
        }
    }
}
