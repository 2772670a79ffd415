"""The CuTe DSL, on CuPy's arrays: a reduction through shuffles and shared memory, compiled once and run on a stream."""

import cupy as cp
import cutlass
import numpy as np
from cuda.bindings import driver
from cutlass import cute
from cutlass.cute.runtime import from_dlpack

WARPS = 4


@cute.kernel
def sum_rows(rows: cute.Tensor, sums: cute.Tensor):
    thread, row = cute.arch.thread_idx()[0], cute.arch.block_idx()[0]
    parts = cutlass.memory.SmemAllocator().allocate_tensor(cutlass.Float32, cute.make_layout(WARPS))
    total = cutlass.Float32(0)
    for column in range(thread, rows.shape[1], 32 * WARPS):
        total += rows[row, column]
    for step in cutlass.range_constexpr(5):
        total += cute.arch.shuffle_sync_bfly(total, 1 << step)
    parts[thread // 32] = total
    cute.arch.sync_threads()
    if thread == 0:
        sums[row] = parts.load().reduce(cute.ReductionOp.ADD, 0.0, 0)


@cute.jit
def launch(rows: cute.Tensor, sums: cute.Tensor, stream: driver.CUstream):
    sum_rows(rows, sums).launch(grid=(rows.shape[0], 1, 1), block=(32 * WARPS, 1, 1), stream=stream)


host = np.random.default_rng(1).integers(0, 100, (20, 1000)).astype(np.float32)
with cp.cuda.Stream() as stream:
    rows, sums = cp.asarray(host), cp.empty(20, np.float32)
    arguments = from_dlpack(rows), from_dlpack(sums), driver.CUstream(stream.ptr)
    cute.compile(launch, *arguments)(*arguments)
    assert (sums.get() == host.sum(1)).all()
print("passed")
