__global__ void set(int *word) { *word = 1; }

int main() {
    int *word;
    cudaMalloc(&word, 4);
    cudaFree(word);
    set<<<1, 1>>>(word);
    cudaDeviceSynchronize();
}
