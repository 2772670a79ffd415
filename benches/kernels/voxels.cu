// Global atomics that seldom meet: each point of a cloud is counted in its cell of a grid.
extern "C" __global__ void voxels(int n, int fields, int side, float cell, const float *points, unsigned *counts) {
    index_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int voxel = 0;
    for (int axis = 0; axis < 3; axis++) {
        int place = (int)floorf(points[i * fields + axis] / cell);
        if (place < 0 || place >= side) return;
        voxel = voxel * side + place;
    }
    atomicAdd(&counts[voxel], 1u);
}
