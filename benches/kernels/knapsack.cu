// Dynamic programming in shared memory: each block fills a knapsack, with a barrier after each item.
extern "C" __global__ void knapsack(int items, int capacity, const int *weights, const int *values, int *best) {
    __shared__ int table[2][1024];
    for (int room = threadIdx.x; room <= capacity; room += blockDim.x) table[0][room] = 0;
    __syncthreads();
    int old = 0;
    for (int item = 0; item < items; item++) {
        int weight = weights[blockIdx.x * items + item], value = values[blockIdx.x * items + item];
        for (int room = threadIdx.x; room <= capacity; room += blockDim.x) {
            int without = table[old][room];
            table[1 - old][room] = room < weight ? without : max(without, table[old][room - weight] + value);
        }
        old = 1 - old;
        __syncthreads();
    }
    if (threadIdx.x == 0) best[blockIdx.x] = table[old][capacity];
}
