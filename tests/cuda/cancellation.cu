// Work stealing with clusterlaunchcontrol.
// builds: compute_120
#include <cooperative_groups.h>

#include "check.h"

namespace cg = cooperative_groups;

// Has the block ask for another cluster's work. `round` counts its requests.
__device__ bool steal(u32 round, dim3 &first) {
    __shared__ uint4 response;
    __shared__ u64 storage;
    u32 place = __cvta_generic_to_shared(&response), barrier = __cvta_generic_to_shared(&storage);
    if (thread_rank() == 0 && round == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier) : "memory");
    __syncthreads();
    if (thread_rank() == 0)
        asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 16;" ::"r"(place), "r"(barrier) : "memory");
    u32 cancelled, x, y, z;
    asm volatile("{ .reg .pred p; .reg .b128 answer;"
                 "wait: mbarrier.try_wait.parity.shared.b64 p, [%8], %9; @!p bra wait;"
                 "ld.shared.b128 answer, [%7];"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer; selp.u32 %0, 1, 0, p;"
                 "clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%1, %2, %3, _}, answer;"
                 "clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %4, answer;"
                 "clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 %5, answer;"
                 "clusterlaunchcontrol.query_cancel.get_first_ctaid::z.b32.b128 %6, answer; }"
                 : "=r"(cancelled), "=r"(first.x), "=r"(first.y), "=r"(first.z), "=r"(x), "=r"(y), "=r"(z)
                 : "r"(place), "r"(barrier), "r"(round % 2) : "memory");
    if (cancelled && (x != first.x || y != first.y || z != first.z)) __trap();
    return cancelled;
}

__device__ u32 rank_of(dim3 block) { return (block.z * gridDim.y + block.y) * gridDim.x + block.x; }

// Each thread counts a visit of its own word in every block whose work it does.
__global__ void visit(u32 *visits, u32 *starts) {
    if (thread_rank() == 0) atomicAdd(starts, 1);
    dim3 block = blockIdx;
    u32 round = 0;
    do visits[rank_of(block) * volume(blockDim) + thread_rank()]++;
    while (steal(round++, block));
}

CASE(every_block_is_done_once) {
    for (dim3 grid : {dim3(1), dim3(2), dim3(40), dim3(5, 4, 3), dim3(700)}) {
        u32 count = volume(grid) * 33, *visits = zeros<u32>(count), *starts = zeros<u32>(1);
        visit<<<grid, 33>>>(visits, starts);
        FINISH();
        for (u32 i = 0; i < count; i++) EXPECT_EQ(visits[i], 1);
        // Requests both succeed and fail while work is left.
        if (volume(grid) == 700) EXPECT_EQ(*starts > 1 && *starts < 700, true);
    }
}

// The first block of a cluster asks, and the others read the answer from its memory.
__global__ void __cluster_dims__(2, 2) visit_in_clusters(u32 *visits) {
    __shared__ uint4 next;
    auto cluster = cg::this_cluster();
    uint4 first = {blockIdx.x / 2 * 2, blockIdx.y / 2 * 2, blockIdx.z, 1};
    for (u32 round = 0; first.w; round++) {
        if (thread_rank() == 0) visits[rank_of({first.x + blockIdx.x % 2, first.y + blockIdx.y % 2, first.z})]++;
        if (cluster.block_rank() == 0) {
            dim3 block;
            bool cancelled = steal(round, block);
            if (thread_rank() == 0) next = {block.x, block.y, block.z, cancelled};
        }
        cluster.sync();
        first = *cluster.map_shared_rank(&next, 0);
        cluster.sync();
    }
}

CASE(whole_clusters_are_cancelled) {
    dim3 grid(8, 6, 2);
    u32 *visits = zeros<u32>(volume(grid));
    visit_in_clusters<<<grid, 32>>>(visits);
    FINISH();
    for (u32 i = 0; i < volume(grid); i++) EXPECT_EQ(visits[i], 1);
}

// Each tile waits for the one before it, after it has asked for the next.
__global__ void chain(u32 *links) {
    dim3 block = blockIdx, next;
    for (u32 round = 0, more = true; more; block = next) {
        more = steal(round++, next);
        if (thread_rank() != 0) continue;
        u32 before = 0;
        while (block.x > 0 && !(before = atomicAdd(&links[block.x - 1], 0))) {}
        atomicExch(&links[block.x], before + 1);
    }
}

CASE(a_tile_can_wait_for_earlier_ones) {
    u32 *links = zeros<u32>(300);
    chain<<<300, 32>>>(links);
    FINISH();
    for (u32 i = 0; i < 300; i++) EXPECT_EQ(links[i], i + 1);
}

CASE(a_cooperative_launch_cancels_nothing) {
    u32 *visits = zeros<u32>(2 * 32), *starts = zeros<u32>(1);
    void *arguments[] = {&visits, &starts};
    OK(cudaLaunchCooperativeKernel((void *)visit, 2, 32, arguments));
    FINISH();
    EXPECT_EQ(*starts, 2);
}
