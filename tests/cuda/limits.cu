// The heap, the dynamic stack and their limits.
// builds: optimised debug
#include <alloca.h>

#include "check.h"

static size_t limit(cudaLimit which) {
    size_t bytes;
    OK(cudaDeviceGetLimit(&bytes, which));
    return bytes;
}

CASE(allocations_outlive_their_kernel) {
    u32 **lists = zeros<u32 *>(4 * 70);
    launch(4, 70, [=] __device__(u32 t, u32 block) {
        u32 *list = lists[block * 70 + t] = t % 2 ? new u32[t + 1] : (u32 *)__nv_aligned_device_malloc(4 * t + 4, 512);
        for (u32 i = 0; i <= t; i++) list[i] = block + i;
    });
    expect_each(4, 70, [=] __device__(u32 t, u32 block) {
        u32 *list = lists[block * 70 + t], sum = (size_t)list % (t % 2 ? 16 : 512);
        for (u32 i = 0; i <= t; i++) sum += list[i];
        free(list);
        free(nullptr);
        return sum;
    }, [](u32 t, u32 block) { return (t + 1) * block + t * (t + 1) / 2; });
}

CASE(the_heap_has_the_size_that_was_set) {
    EXPECT_EQ(limit(cudaLimitMallocHeapSize), 8 << 20);
    auto fits = [] __device__(u32, u32) {
        void *volatile first = malloc(20 << 20), *volatile second = malloc(20 << 20);
        free(first);
        void *volatile third = malloc(20 << 20);
        free(third);
        return (first != nullptr) * 100 + (second != nullptr) * 10 + (third != nullptr);
    };
    expect_each(1, 1, fits, [](u32, u32) { return 0; });
    REFUSED(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20), cudaErrorInvalidValue);
    OK(cudaDeviceReset());
    OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    EXPECT_EQ(limit(cudaLimitMallocHeapSize), 32 << 20);
    expect_each(1, 1, fits, [](u32, u32) { return 101; });
}

BOTH __noinline__ u32 nested(u32 words, u32 depth) {
    volatile u32 *own = (u32 *)alloca(4 * words);
    for (u32 i = 0; i < words; i++) own[i] = scramble(i + depth);
    u32 sum = depth ? nested(words / 2 + 1, depth - 1) : 0;
    for (u32 i = 0; i < words; i++) sum = sum * 3 + own[i];
    return sum;
}

// Together, the calls take more than any stack has, unless each gives its bytes back.
BOTH u32 many_calls(u32 t, u32 block) {
    u32 sum = 0;
    for (u32 i = 0; i < 150; i++) sum += nested(t % 7 + 28, (t + block) % 3);
    return sum;
}

CASE(alloca_lasts_until_its_function_returns) {
    expect_each(2, 35, [] __device__(u32 t, u32 block) { return many_calls(t, block); }, many_calls);
}

BOTH __noinline__ u32 descend(u32 depth) {
    volatile u32 own[4] = {depth, 1, 2, 3};
    return depth ? scramble(descend(depth - 1)) + own[depth % 4] : 0;
}

CASE(a_larger_stack_allows_more) {
    EXPECT_EQ(limit(cudaLimitStackSize), 1024);
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 400 << 10));
    OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20));
    EXPECT_EQ(limit(cudaLimitStackSize), 400 << 10);
    EXPECT_EQ(limit(cudaLimitPrintfFifoSize), 4 << 20);
    expect_each(1, 2, [] __device__(u32 t, u32) { return descend(5000 + t); }, [](u32 t, u32) { return descend(5000 + t); });
    expect_each(1, 2, [] __device__(u32 t, u32) { return nested(20000 + t, 1); }, [](u32 t, u32) { return nested(20000 + t, 1); });
}

CASE(limits_have_their_own_rules) {
    setenv("PTXRUN_DEVICE", "sm_90", 1);
    OK(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 32));
    EXPECT_EQ(limit(cudaLimitMaxL2FetchGranularity), 32);
    REFUSED(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 256), cudaErrorInvalidValue);
    OK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 0));
    EXPECT_EQ(limit(cudaLimitPersistingL2CacheSize), 0);
    REFUSED(cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 4), cudaErrorUnsupportedLimit);
    launch(1, 1, [] __device__(u32, u32) {});
    OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 2 << 20));
    launch(1, 1, [] __device__(u32 t, u32) { if (t) printf("%u", t); });
    REFUSED(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20), cudaErrorInvalidValue);
}
