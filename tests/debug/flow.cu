// The control flow that the sessions beside this file go through. The argument names the kernel to launch.
#include <cstdio>
#include <unistd.h>

__global__ void short_circuit(int* data, int n) {
    int i = threadIdx.x;
    if (i < n && data[i] % 3 != 0) {
        data[i] = -data[i];
    }
    data[32 + i] = i;
}

__global__ void loop_with_break(int* data, int n) {
    int sum = 0;
    for (int k = 0; k < n; k++) {
        if (k > threadIdx.x / 8)
            break;
        sum += 10;
    }
    data[threadIdx.x] = sum;
}

__global__ void irreducible(int* data, int n) {
    int steps = 0;
    if (threadIdx.x % 2)
        goto odd;
even:
    steps += 1;
odd:
    steps += 10;
    if (steps < 3 * n)
        goto even;
    data[threadIdx.x] = steps;
}

__device__ __forceinline__ int square(int x) {
    return x * x;
}

__device__ int increment(int x) {
    return x + 1;
}

__device__ int square_twice(int x) {
    int once = square(x);
    return 2 * once;
}

__global__ void divergent_call(int* data, int n) {
    int (*function)(int) = threadIdx.x < n ? square_twice : increment;
    int result = function(threadIdx.x);
    data[threadIdx.x] = result;
}

__global__ void deadlock(int* data, int n) {
    if (threadIdx.x < n)
        __syncthreads();
    else
        __syncwarp();
    data[threadIdx.x] = 1;
}

enum Colour { Red, Green = 5 };
struct Point {
    float x;
    short near[2];
    Point* next;
    int small : 3;
};
__device__ long long total = 7;
__constant__ float weights[3] = {0.5f, 1.5f, 2.5f};

__global__ void variables(int* data, int n) {
    __shared__ int tile[2][4];
    Point point = {threadIdx.x / 2.0f, {1, -2}, &point, -3};
    Colour colour = threadIdx.x < 2 ? Red : Green;
    double third = 1.0 / n;
    tile[threadIdx.x / 4][threadIdx.x % 4] = 100 + threadIdx.x;
    printf("thread %d\n", threadIdx.x);
    data[threadIdx.x] = point.next->x + colour + third + total + weights[1] + tile[0][0];
}

__global__ void wait_for_host(volatile int* words) {
    while (!words[0])
        words[1]++;
}

// Sets the kernel's flag once a file named `go` exists, and then removes that.
int answer_when_told() {
    int* words;
    cudaMallocHost(&words, 8);
    words[0] = words[1] = 0;
    wait_for_host<<<1, 1>>>(words);
    while (access("go", F_OK)) usleep(1000);
    words[0] = 1;
    unlink("go");
    return cudaDeviceSynchronize();
}

// Its exit comes after the rest of the loop in the PTX, where `value` is in another register.
__global__ void leaves_midway(int* data, int n) {
    int value = 0;
    for (;;) {
        value += 10;
        if (value > n) break;
        value += 1;
    }
    data[0] = value;
}

int main(int, char** argv) {
    if (!strcmp(argv[1], "wait_for_host")) return answer_when_told();
    int *data, start[64];
    for (int i = 0; i < 64; i++) start[i] = i;
    cudaMalloc(&data, sizeof start);
    cudaMemcpy(data, start, sizeof start, cudaMemcpyHostToDevice);
#define LAUNCH(kernel, threads, n) if (!strcmp(argv[1], #kernel)) kernel<<<1, threads>>>(data, n)
    LAUNCH(short_circuit, 32, 12);
    LAUNCH(loop_with_break, 32, 3);
    LAUNCH(irreducible, 32, 7);
    LAUNCH(divergent_call, 32, 4);
    LAUNCH(deadlock, 64, 40);
    LAUNCH(leaves_midway, 1, 25);
    LAUNCH(variables, 4, 4);
    if (cudaMemcpy(start, data, sizeof start, cudaMemcpyDeviceToHost)) return 1;
    printf("%d %d %d %d\n", start[0], start[1], start[2], start[31]);
}
