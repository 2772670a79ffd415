// Thrust and CUB on ten million elements.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <vector>

#include "check.h"

const int COUNT = getenv("COUNT") ? atoi(getenv("COUNT")) : 10000000;
constexpr u32 KEYS = 1 << 24;

struct IsChosen {
    BOTH bool operator()(u32 value) const { return value % 3 == 0; }
};

// Each has 32 bits that matter to a sort, and tells which of the keys it is.
u32 spread(u32 key) { return key << 8 | (scramble(key) & 0xff); }

struct Data {
    u32 *in = zeros<u32>(COUNT), *out = zeros<u32>(COUNT), *result = zeros<u32>(1);

    Data() {
        for (int i = 0; i < COUNT; i++) in[i] = spread(scramble(i) % KEYS);
    }
    template <class F> void run_cub(F call) {
        size_t bytes;
        OK(call(nullptr, bytes));
        OK(call(zeros<u8>(bytes), bytes));
        FINISH();
    }
    void expect_sorted() {
        std::vector<u8> counts(KEYS);
        for (int i = 0; i < COUNT; i++) counts[in[i] >> 8]++;
        int next = 0;
        for (u32 key = 0; key < KEYS; key++)
            while (counts[key]--) EXPECT_EQ(out[next++], spread(key));
    }
    void expect_scanned() {
        u32 sum = 0;
        for (int i = 0; i < COUNT; i++) EXPECT_EQ(out[i], sum += in[i]);
    }
    void expect_reduced() {
        u32 sum = 0;
        for (int i = 0; i < COUNT; i++) sum += in[i];
        EXPECT_EQ(*result, sum);
    }
    void expect_selected() {
        u32 next = 0;
        for (int i = 0; i < COUNT; i++)
            if (IsChosen()(in[i])) EXPECT_EQ(out[next++], in[i]);
        EXPECT_EQ(*result, next);
    }
};

CASE(thrust) {
    Data d;
    *d.result = thrust::reduce(thrust::device, d.in, d.in + COUNT);
    d.expect_reduced();
    thrust::inclusive_scan(thrust::device, d.in, d.in + COUNT, d.out);
    d.expect_scanned();
    *d.result = thrust::copy_if(thrust::device, d.in, d.in + COUNT, d.out, IsChosen()) - d.out;
    d.expect_selected();
    memcpy(d.out, d.in, COUNT * 4);
    thrust::sort(thrust::device, d.out, d.out + COUNT);
    d.expect_sorted();
}

CASE(cub) {
    Data d;
    d.run_cub([&](void *room, size_t &bytes) { return cub::DeviceReduce::Sum(room, bytes, d.in, d.result, COUNT); });
    d.expect_reduced();
    d.run_cub([&](void *room, size_t &bytes) { return cub::DeviceScan::InclusiveSum(room, bytes, d.in, d.out, COUNT); });
    d.expect_scanned();
    d.run_cub([&](void *room, size_t &bytes) {
        return cub::DeviceSelect::If(room, bytes, d.in, d.out, d.result, COUNT, IsChosen());
    });
    d.expect_selected();
    d.run_cub([&](void *room, size_t &bytes) { return cub::DeviceRadixSort::SortKeys(room, bytes, d.in, d.out, COUNT); });
    d.expect_sorted();
}

CASE(cub_in_place) {
    Data d;
    memcpy(d.out, d.in, COUNT * 4);
    d.run_cub([&](void *room, size_t &bytes) { return cub::DeviceSelect::If(room, bytes, d.out, d.result, COUNT, IsChosen()); });
    d.expect_selected();
}
