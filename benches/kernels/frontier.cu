// One level of a breadth-first search: few nodes are in the frontier, and a few of those have many edges.
extern "C" __global__ void frontier(int nodes, int level, const int *starts, const int *targets, const int *levels,
                                    unsigned char *reached, int *any) {
    index_t node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= nodes || levels[node] != level) return;
    for (int edge = starts[node]; edge < starts[node + 1]; edge++) {
        int target = targets[edge];
        if (levels[target] < 0) {
            reached[target] = 1;
            *any = 1;
        }
    }
}
