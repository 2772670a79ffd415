// Bulk fills, and the bulk copies that move only some bytes or rows.
// builds: compute_120
#include <cuda.h>

#include "check.h"

constexpr u32 AREA = 256;
constexpr u8 UNTOUCHED = 0xee;

#define TO_SHARED "shared::cta.global.mbarrier::complete_tx::bytes"
#define TO_GLOBAL "global.shared::cta.bulk_group"

// Each byte is one more than its index.
static u8 *numbered(u32 count) {
    u8 *bytes = zeros<u8>(count);
    for (u32 i = 0; i < count; i++) bytes[i] = i + 1;
    return bytes;
}

template <class F> __global__ void in_shared_memory(u8 *image, u32 bytes, F issue) {
    __shared__ alignas(128) u8 area[AREA];
    __shared__ u64 storage;
    u32 barrier = __cvta_generic_to_shared(&storage);
    area[threadIdx.x] = image[threadIdx.x];
    if (threadIdx.x == 0) asm volatile("mbarrier.init.layout::v1.shared.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 32) {
        issue(__cvta_generic_to_shared(area), barrier);
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.sync_restrict::proxy::async 0;"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    }
    asm volatile("{ .reg .pred p; wait: mbarrier.try_wait.parity.phase_type::conditional.relaxed.cluster.shared.b64 p, [%0], 0;"
                 "@!p bra wait; fence.acquire.sync_restrict::shared::cluster.cluster; }" ::"r"(barrier) : "memory");
    image[threadIdx.x] = area[threadIdx.x];
}

// What `issue(area, barrier)` makes of shared memory that held `image`, once `bytes` have come.
template <class F> u8 *after(u8 *image, u32 bytes, F issue) {
    in_shared_memory<<<1, AREA>>>(image, bytes, issue);
    FINISH();
    return image;
}

static u8 *untouched() { return (u8 *)memset(zeros<u8>(AREA), UNTOUCHED, AREA); }

CASE(a_fill_clears_its_range) {
    u8 *area = after(untouched(), 0, [] __device__(u32 area, u32) {
        asm volatile("st.bulk.weak.shared::cta [%0+8], %1, 0;" ::"r"(area), "l"(40ull) : "memory");
        asm volatile("st.bulk [%0+248], %1, 0;" ::"l"(__cvta_shared_to_generic(area)), "r"(threadIdx.x / 4) : "memory");
    });
    for (u32 i = 0; i < AREA; i++) EXPECT_EQ(area[i], (i >= 8 && i < 48) || i >= 248 ? 0 : UNTOUCHED);
}

CASE(ignored_bytes_are_not_read) {
    for (u32 left : {0, 3, 15})
        for (u32 right : {0, 1, 15}) {
            u8 *source = numbered(48 - right);
            u8 *area = after(untouched(), 96, [=] __device__(u32 area, u32 barrier) {
                asm volatile("cp.async.bulk." TO_SHARED ".ignore_oob [%0], [%1], 48, %2, %3, [%4];"
                             "cp.async.bulk.relaxed.gpu." TO_SHARED ".ignore_oob.b128 [%0+48], [%1], 48, %2, %3, [%4];"
                             ::"r"(area), "l"(source), "r"(left), "r"(right), "r"(barrier) : "memory");
            });
            for (u32 i = left; i < 48 - right; i++) EXPECT_EQ(area[i], i + 1), EXPECT_EQ(area[48 + i], i + 1);
            EXPECT_EQ(area[96], UNTOUCHED);
        }
}

CASE(a_mask_picks_bytes_of_each_chunk) {
    for (u16 mask : {0x0000, 0x8001, 0x0ff4, 0xffff}) {
        u8 *target = untouched();
        after(numbered(AREA), 0, [=] __device__(u32 area, u32) {
            asm volatile("cp.async.bulk.weak." TO_GLOBAL ".L2::cache_hint.cp_mask [%0], [%1], 48, 0, %2;"
                         "cp.async.bulk.relaxed.sys." TO_GLOBAL ".cp_mask.b128 [%0+48], [%1+48], 32, %2;"
                         ::"l"(target), "r"(area), "h"(mask) : "memory");
        });
        for (u32 i = 0; i < AREA; i++) EXPECT_EQ(target[i], i < 80 && mask >> i % 16 & 1 ? i + 1 : UNTOUCHED);
    }
}

CASE(sums_keep_subnormals) {
    u32 *sums = zeros<u32>(8), *image = zeros<u32>(AREA / 4);
    for (u32 i = 0; i < 8; i++) sums[i] = 100, image[i] = i;
    after((u8 *)image, 0, [=] __device__(u32 area, u32) {
        asm volatile("cp.reduce.async.bulk." TO_GLOBAL ".add.f32 [%0], [%1], 16;"
                     "cp.reduce.async.bulk.relaxed.gpu." TO_GLOBAL ".add.noftz.f32 [%0+16], [%1+16], 16;"
                     ::"l"(sums), "r"(area) : "memory");
    });
    for (u32 i = 0; i < 8; i++) EXPECT_EQ(sums[i], 100 + i);
}

CASE(four_rows_are_gathered) {
    CUtensorMap *map = zeros<CUtensorMap>(1);
    cuuint64_t sizes[] = {32, 7}, stride = 32;
    u32 box[] = {32, 1}, steps[] = {1, 1};
    DO(cuTensorMapEncodeTiled, map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, numbered(7 * 32), sizes, &stride, box, steps,
       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    u8 *area = after(untouched(), 128, [=] __device__(u32 area, u32 barrier) {
        asm volatile("cp.async.bulk.tensor.2d." TO_SHARED ".tile::gather4 [%0], [%1, {16, 5, 0, 9, 5}], [%2];"
                     ::"r"(area), "l"(map), "r"(barrier) : "memory");
    });
    // Row 9 and the columns from 32 on lie outside.
    const u32 rows[] = {5, 0, 9, 5};
    for (u32 i = 0; i < 128; i++) EXPECT_EQ(area[i], rows[i / 32] < 7 && i % 32 < 16 ? rows[i / 32] * 32 + 16 + i % 32 + 1 : 0);
    EXPECT_EQ(area[128], UNTOUCHED);
}

CASE(asynchronous_stores_release) {
    u64 *cells = zeros<u64>(4);
    launch(2, 1, [=] __device__(u32, u32 block) {
        asm volatile("red.async.release.gpu.global.add.s64 [%0], %1;" ::"l"(cells + 3), "l"(-5ll) : "memory");
        if (block == 0) {
            cells[1] = 77;
            asm volatile("st.async.release.gpu.global.u32 [%0], %1;" ::"l"(cells), "r"(1) : "memory");
        } else {
            for (u32 flag = 0; !flag;) asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(flag) : "l"(cells) : "memory");
            cells[2] = cells[1];
        }
    });
    EXPECT_EQ(cells[2], 77);
    EXPECT_EQ(cells[3], -10);
}
