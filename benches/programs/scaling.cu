// Prints the microseconds of launches, from an empty one to a long one, each awaited and then queued by the hundred.
#include <algorithm>
#include <chrono>
#include <cstdio>

__global__ void empty() {}

// Each round is a step of a random generator, so the words tell whether every launch has run once.
__host__ __device__ unsigned stirred(unsigned word, long rounds) {
    for (long round = 0; round < rounds; round++) word = word * 1664525 + (word >> 7) + 1;
    return word;
}

__global__ void stir(unsigned *words, int rounds) {
    unsigned &word = words[blockIdx.x * blockDim.x + threadIdx.x];
    word = stirred(word, rounds);
}

double now() { return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Returns the number of launches that it has made. Of many short spells, it prints the best mean.
template <class Launch> long measure(const char *name, Launch launch) {
    long launches = 0;
    printf("%s", name);
    for (int queued : {1, 100}) {
        double best = 1e9;
        for (double end = now() + 200'000; now() < end;) {
            double start = now();
            for (int i = 1; i <= 100; i++, launches++) {
                launch();
                if (i % queued == 0 && cudaDeviceSynchronize()) exit(1);
            }
            best = std::min(best, (now() - start) / 100);
        }
        printf("\t%f", best);
    }
    puts("");
    return launches;
}

int main() {
    constexpr int MOST_BLOCKS = 4096;
    unsigned *words;
    long rounds = 0;
    if (cudaMallocManaged(&words, MOST_BLOCKS * 256 * sizeof *words)) return 1;
    std::fill_n(words, MOST_BLOCKS * 256, 0);
    measure("empty, 1 block", [] { empty<<<1, 32>>>(); });
    measure("empty, 256 blocks", [] { empty<<<256, 32>>>(); });
    rounds += measure("1,024 elements", [=] { stir<<<4, 256>>>(words, 1); });
    rounds += measure("65,536 elements", [=] { stir<<<256, 256>>>(words, 1); });
    rounds += measure("a million elements", [=] { stir<<<MOST_BLOCKS, 256>>>(words, 1); });
    rounds += 200 * measure("long arithmetic", [=] { stir<<<256, 256>>>(words, 200); });
    return words[1023] != stirred(0, rounds);
}
