// Records of three floats: particles fall with drag, and bounce off the walls of a box.
typedef struct { float x, y, z; } Triple;

extern "C" __global__ void particles(int n, float interval, float side, Triple *positions, Triple *velocities) {
    index_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Triple p = positions[i], v = velocities[i];
    float drag = 1 - 0.01f * interval * sqrtf(v.x * v.x + v.y * v.y + v.z * v.z);
    v.x *= drag, v.y = v.y * drag - 9.81f * interval, v.z *= drag;
    p.x += v.x * interval, p.y += v.y * interval, p.z += v.z * interval;
    if (p.x < 0 || p.x > side) v.x = -v.x;
    if (p.z < 0 || p.z > side) v.z = -v.z;
    if (p.y < 0) p.y = -p.y, v.y *= -0.9f;
    positions[i] = p;
    velocities[i] = v;
}
