// builds: hopper
#include <cuda.h>

#include "planted.h"

#define SHARED(pointer) ((u32)__cvta_generic_to_shared(pointer))
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define PROXY_FENCE() ASM("fence.proxy.async;" ::)
#define FENCE() ASM("wgmma.fence.sync.aligned;" ::)
#define COMMIT() ASM("wgmma.commit_group.sync.aligned;" ::)
#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define WAIT(groups) ASM("wgmma.wait_group.sync.aligned %4;" : SUMS : "n"(groups))
#define WGMMA "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, "
#define PRODUCT() ASM(WGMMA "%4, %4, 1, 1, 1, 0, 0;" : SUMS : "l"(descriptor))
#define TOTAL (d[0] + d[1] + d[2] + d[3])

// Every case starts with a tile of ones, and sums of zero.
#define TILE(is_fenced)                                        \
    __shared__ alignas(128) u16 tile[1024];                    \
    for (u32 i = T; i < 1024; i += 128) tile[i] = 0x3c00;      \
    if (is_fenced) PROXY_FENCE();                              \
    __syncthreads();                                           \
    u64 descriptor = SHARED(tile) >> 4 | 8ull << 16 | 16ull << 32; \
    float d[4] = {}

KERNEL overwritten(float *out) {
    TILE(true);
    FENCE();
    PRODUCT();
    COMMIT();
    WAIT(BUG);
    ((volatile u16 *)tile)[T] = 0;  // reported: async-product
    WAIT(0);
    out[T] = TOTAL;
}
CASE(tile_is_overwritten_in_flight) { RUN(overwritten, 1, 128, cleared<float>(128)); }

KERNEL uncommitted(float *out) {
    TILE(true);
    FENCE();
    PRODUCT();  // reported: async-product
    if (!BUG) COMMIT();
    WAIT(0);
    __syncthreads();
    ((volatile u16 *)tile)[T] = 0;
    out[T] = TOTAL;
}
CASE(product_is_never_committed) { RUN(uncommitted, 1, 128, cleared<float>(128)); }

KERNEL unfenced(float *out) {
    TILE(true);
    if (!BUG) FENCE();
    PRODUCT();  // reported: async-product
    COMMIT();
    WAIT(0);
    out[T] = TOTAL;
}
CASE(no_fence_before_the_first_product) { RUN(unfenced, 1, 128, cleared<float>(128)); }

KERNEL read_early(float *out) {
    TILE(true);
    FENCE();
    PRODUCT();
    COMMIT();
    if (!BUG) WAIT(0);
    out[T] = TOTAL;  // reported: async-product
}
CASE(optimised_sums_are_read_in_flight) { RUN(read_early, 1, 128, cleared<float>(128)); }

KERNEL rescaled(float *out, float scale) {
    TILE(true);
    FENCE();
    PRODUCT();
    COMMIT();
    WAIT(0);
    d[0] *= scale;  // reported: async-product
    if (!BUG) FENCE();
    PRODUCT();
    COMMIT();
    WAIT(0);
    out[T] = TOTAL;
}
CASE(optimised_no_fence_after_scaling_the_sums) { RUN(rescaled, 1, 128, cleared<float>(128), 0.5f); }

KERNEL across_proxies(float *out) {
    TILE(!BUG);
    FENCE();
    PRODUCT();  // reported: proxy-fence
    COMMIT();
    WAIT(0);
    out[T] = TOTAL;
}
CASE(product_of_an_unfenced_tile) { RUN(across_proxies, 1, 128, cleared<float>(128)); }

#define STORE(to, from) ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(to), "r"(SHARED(from)))
#define DRAIN() ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::)

// One thread's fence is enough, if it comes after the barrier.
KERNEL fenced_too_soon(u32 *out) {
    __shared__ alignas(16) u32 tile[64];
    tile[T] = T;  // reported: proxy-fence
    if (T == 0 && BUG) PROXY_FENCE();
    __syncthreads();
    if (T != 0) return;
    if (!BUG) PROXY_FENCE();
    STORE(out, tile);
    DRAIN();
}
CASE(bulk_store_after_a_fence_of_one_thread) { RUN(fenced_too_soon, 1, 64, cleared(64)); }

KERNEL undrained(u32 *out) {
    __shared__ alignas(16) u32 tile[64];
    for (u32 i = 0; i < 64; i++) tile[i] = i;
    PROXY_FENCE();
    STORE(out, tile);  // reported: async-copy
    if (!BUG) DRAIN();
}
CASE(block_ends_during_its_bulk_store) { RUN(undrained, 1, 1, cleared(64)); }

#define BARRIER(bytes)                                                  \
    __shared__ u64 full;                                                \
    ASM("mbarrier.init.shared.b64 [%0], 1;" ::"r"(SHARED(&full)));      \
    ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SHARED(&full)), "n"(bytes))
#define AWAIT() ASM("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }" ::"r"(SHARED(&full)))
#define LOAD(to, from) \
    ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"r"(SHARED(to)), "l"(from), "r"(SHARED(&full)))

KERNEL through_global(u32 *data) {
    __shared__ alignas(16) u32 tile[4];
    BARRIER(16);
    data[1] = 7;  // reported: proxy-fence
    if (BUG) ASM("fence.proxy.async.shared::cta;" ::);
    else ASM("fence.proxy.async.global;" ::);
    LOAD(tile, data);
    AWAIT();
}
CASE(fence_for_another_state_space) { RUN(through_global, 1, 1, cleared(4)); }

KERNEL short_of_bytes(u32 *data) {
    __shared__ alignas(16) u32 tile[4];
    BARRIER(16 + 16 * BUG);  // reported: deadlock
    LOAD(tile, data);
    AWAIT();
}
CASE(barrier_expects_more_bytes_than_come) { RUN(short_of_bytes, 1, 1, cleared(4)); }

CUtensorMap *map_of(u32 *tensor) {
    CUtensorMap map, *copy = unwritten<CUtensorMap>(1);
    cuuint64_t size = 4;
    u32 box = 4, step = 1;
    DO(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 1, tensor, &size, &size, &box, &step, CU_TENSOR_MAP_INTERLEAVE_NONE,
       CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    OK(cudaMemcpy(copy, &map, sizeof map, cudaMemcpyHostToDevice));
    return copy;
}

#define REPLACE(map, tensor) ASM("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" ::"l"(map), "l"(tensor))
#define LOAD_BOX(to, map)                                                                                     \
    ASM("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];" \
        ::"r"(SHARED(to)), "l"(map), "r"(SHARED(&full)), "r"(0))

KERNEL rewritten(CUtensorMap *map, u32 *other) {
    __shared__ alignas(128) u32 tile[4];
    BARRIER(16);
    LOAD_BOX(tile, map);
    if (!BUG) AWAIT();
    REPLACE(map, other);  // reported: async-copy
    AWAIT();
}
CASE(map_is_rewritten_in_use) { RUN(rewritten, 1, 1, map_of(cleared(4)), cleared(4)); }

KERNEL unacquired(CUtensorMap *map, u32 *other) {
    __shared__ alignas(128) u32 tile[4];
    BARRIER(16);
    REPLACE(map, other);  // reported: proxy-fence
    ASM("fence.proxy.tensormap::generic.release.gpu;" ::);
    ASM("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map + BUG));
    LOAD_BOX(tile, map);
    AWAIT();
}
CASE(rewritten_map_is_not_acquired) { RUN(unacquired, 1, 1, map_of(cleared(4)), cleared(4)); }

template <class... Parameters, class... Arguments> void launch_dependent(void (*kernel)(Parameters...), Arguments... arguments) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t configuration = {dim3(1), dim3(64), 0, cudaStreamPerThread, &attribute, 1};
    OK(cudaLaunchKernelEx(&configuration, kernel, arguments...));
}

__global__ void produce(u32 *to, const u32 *from) {
    cudaTriggerProgrammaticLaunchCompletion();
    to[T] = from[T] + 1;
}

// What the prerequisite only reads may be read early, and one thread may wait for its block.
KERNEL consume(u32 *to, const u32 *produced, const u32 *weights) {
    u32 weight = weights[T];
    if (T == 0) cudaGridDependencySynchronize();
    if (!BUG) __syncthreads();
    to[T] = produced[T] * weight;  // reported: race
}
CASE(dependent_launch_reads_early) {
    u32 *weights = cleared(64), *produced = cleared(64), *out = cleared(64);
    launch_dependent(produce, produced, weights);
    launch_dependent(TWIN(consume), out, produced, weights);
    FINISH();
}

KERNEL recycle(u32 *input) {
    if (!BUG) cudaGridDependencySynchronize();
    input[T] = 0;  // reported: race
}
CASE(dependent_launch_overwrites_an_input) {
    u32 *input = cleared(64), *out = cleared(64);
    launch_dependent(produce, out, input);
    launch_dependent(TWIN(recycle), input);
    FINISH();
}

KERNEL relay() {
    if (!BUG) cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
}
__global__ void prefetch(u32 *to, const u32 *from) {
    u32 value = *(volatile u32 *)&from[T];  // reported: race
    cudaGridDependencySynchronize();
    to[T] = value;
}
CASE(dependent_launch_overtakes_two) {
    u32 *input = cleared(64), *produced = cleared(64), *out = cleared(64);
    launch_dependent(produce, produced, input);
    launch_dependent(TWIN(relay));
    launch_dependent(prefetch, out, produced);
    FINISH();
}
