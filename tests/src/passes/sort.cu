// Thrust's radix sort and merge sort, with keys alone and with values.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <vector>

struct ByLowByte {
    __host__ __device__ bool operator()(int a, int b) const { return (a & 255) < (b & 255); }
};

int main() {
    const int count = 20000;
    std::vector<int> host(count);
    for (int i = 0; i < count; i++) host[i] = i * 7919 % count;
    thrust::device_vector<int> keys(host), values(count);
    thrust::sort(keys.begin(), keys.end());
    thrust::sort(keys.begin(), keys.end(), ByLowByte());
    thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
    thrust::copy(keys.begin(), keys.end(), host.begin());
    puts(std::is_sorted(host.begin(), host.end()) ? "passed" : "failed");
}
