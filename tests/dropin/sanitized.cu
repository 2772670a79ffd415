// Correct host code that shares memory with the device's threads. An argument plants a bug of that name.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) if (!(condition)) printf("line %d fails\n", __LINE__), exit(3)

__managed__ int launches;

// Each thread has its own kernel, since nvcc's stub writes to a static variable without a lock.
template <int step> __global__ void add(int *values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] += step;
    if (blockIdx.x + threadIdx.x == 0) atomicAdd(&launches, 1);
}

struct Note {
    int question, answer;
};

static void answer(void *note) { ((Note *)note)->answer = ((Note *)note)->question + 1; }
static void leak_in_callback(void *) { memset(malloc(77), 1, 77); }

static int unguarded;
static std::atomic<bool> has_written;
// A relaxed flag fixes which write comes first, but does not synchronise them.
static void race_in_callback(void *) {
    while (!has_written.load(std::memory_order_relaxed)) std::this_thread::yield();
    unguarded++;
}

template <int step> void work() {
    const int count = 1 << 16, bytes = count * sizeof(int);
    int *device, *pinned;
    cudaStream_t stream;
    CHECK(!cudaMalloc(&device, bytes) && !cudaMallocHost(&pinned, bytes) && !cudaStreamCreate(&stream));
    for (int round = 0; round < 8; round++) {
        std::vector<int> values(count, round);
        Note note{round, 0};
        CHECK(!cudaMemcpyAsync(device, values.data(), bytes, cudaMemcpyDefault, stream));
        add<step><<<count / 256, 256, 0, stream>>>(device);
        CHECK(!cudaMemcpyAsync(pinned, device, bytes, cudaMemcpyDefault, stream));
        CHECK(!cudaLaunchHostFunc(stream, answer, &note) && !cudaStreamSynchronize(stream));
        CHECK(note.answer == round + 1 && pinned[count - 1] == round + step);
        CHECK(!cudaMemcpy(values.data(), device, bytes, cudaMemcpyDefault) && values[0] == round + step);
        memset(pinned, 0, bytes);
    }
    CHECK(!cudaFree(device) && !cudaFreeHost(pinned) && !cudaStreamDestroy(stream));
}

// Two threads get the same managed memory in turn, with nothing but CUDA between them.
static std::atomic<int> turn;
static void reuse(int own_turn) {
    while (turn.load(std::memory_order_relaxed) != own_turn) std::this_thread::yield();
    int *managed;
    CHECK(!cudaMallocManaged(&managed, 64));
    *managed = own_turn;
    CHECK(!cudaFree(managed));
    turn.store(own_turn + 1, std::memory_order_relaxed);
}

int main(int argc, char **argv) {
    std::thread other(work<1>);
    work<2>();
    other.join();
    CHECK(launches == 16);
    std::thread next(reuse, 1);
    reuse(0);
    next.join();

    std::string bug = argc > 1 ? argv[1] : "";
    if (bug == "overflow") {
        void *device;
        std::vector<char> small(100);
        CHECK(!cudaMalloc(&device, 128));
        cudaMemcpy(device, small.data(), 128, cudaMemcpyHostToDevice);
    } else if (bug == "leak") {
        for (int i = 0; i < 10; i++) cudaLaunchHostFunc(0, leak_in_callback, nullptr);
    } else if (bug == "race") {
        cudaLaunchHostFunc(0, race_in_callback, nullptr);
        unguarded++;
        has_written.store(true, std::memory_order_relaxed);
    }
    CHECK(!cudaDeviceSynchronize());
    puts("passed");
}
