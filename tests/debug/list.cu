// Each thread adds up the rest of a linked list, through a pointer to a function. `list.ptxcap` is its launch.
#include <cstdio>

struct Node {
    int value;
    Node* next;
};

__device__ int add(int a, int b) { return a + b; }
__device__ int (*combine)(int, int) = add;
__constant__ int one;

__global__ void sum_rest(Node* node, int* sums) {
    for (int i = 0; i < threadIdx.x; i++) node = node->next;
    int sum = one;
    for (; node; node = node->next) sum = combine(sum, node->value);
    sums[threadIdx.x] = sum;
}

int main() {
    Node* first = nullptr;
    for (int value : {1000, 30, 20, 10}) {
        Node node = {value, first};
        cudaMalloc(&first, sizeof node);
        cudaMemcpy(first, &node, sizeof node, cudaMemcpyHostToDevice);
    }
    int *sums, start = 1;
    cudaMallocManaged(&sums, 4 * sizeof(int));
    cudaMemcpyToSymbol(one, &start, sizeof start);
    sum_rest<<<1, 4>>>(first, sums);
    cudaDeviceSynchronize();
    printf("%d %d %d %d\n", sums[0], sums[1], sums[2], sums[3]);
}
