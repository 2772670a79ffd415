// A seven-point stencil in blocks of three dimensions, with a branch for each face of the box.
extern "C" __global__ void heat(int nx, int ny, int nz, float rate, const float *in, float *out) {
    index_t x = blockIdx.x * blockDim.x + threadIdx.x;
    index_t y = blockIdx.y * blockDim.y + threadIdx.y;
    index_t z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= nx || y >= ny || z >= nz) return;
    index_t i = (z * ny + y) * nx + x;
    if (z == 0) {
        out[i] = 1;
        return;
    }
    float here = in[i], flow = in[i - nx * ny] - here;
    if (x > 0) flow += in[i - 1] - here;
    if (x < nx - 1) flow += in[i + 1] - here;
    if (y > 0) flow += in[i - nx] - here;
    if (y < ny - 1) flow += in[i + nx] - here;
    flow += z < nz - 1 ? in[i + nx * ny] - here : -0.1f * here;
    out[i] = here + rate * flow;
}
