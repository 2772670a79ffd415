"""The CuTe DSL's bulk copies of tensors, whose maps it encodes by itself: tiles, and the columns of a convolution."""

import cupy as cp
import cutlass
import numpy as np
from cutlass import cute
from cutlass.cute.nvgpu import cpasync
from cutlass.cute.runtime import from_dlpack


@cute.kernel
def fetch(atom, source, layout: cute.ComposedLayout, which, out):
    """One warp copies a tile of the source to shared memory, and from there to `out`."""
    allocator = cutlass.memory.SmemAllocator()
    tile = allocator.allocate_tensor(out.element_type, layout.outer, 1024, layout.inner)
    barrier = allocator.allocate_array(cutlass.Int64, 1)
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(barrier, 1)
        cute.arch.mbarrier_init_fence()
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, cute.size_in_bytes(out.element_type, layout))
    cute.arch.sync_threads()
    tiles = cute.zipped_divide(source, out.shape)
    to, origin = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(tile, 0, cute.rank(out)), tiles
    )
    cute.copy(atom, origin[None, which], to, tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)
    for index in range(cute.arch.thread_idx()[0], cute.size(out), 32):
        out[index] = tile[index]


@cute.jit
def fetch_tile(source, swizzle: cutlass.Constexpr, which, out):
    layout = cute.make_composed_layout(cute.make_swizzle(swizzle, 4, 3), 0, out.layout)
    atom, mapped = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), source, layout, out.shape)
    fetch(atom, mapped, layout, which, out).launch(grid=(1, 1, 1), block=(32, 1, 1))


@cute.jit
def fetch_column(images, out):
    """The pixels under the first tap of a 3 by 3 filter, with a padding of 1 and strides of 2 and 3."""
    source = cute.group_modes(
        cute.make_tensor(images.iterator, cute.select(images.layout, [2, 1, 0, 3])), 0, 3
    )
    layout = cute.make_composed_layout(cute.make_swizzle(2, 4, 3), 0, out.layout)
    corners, paddings, strides, taps = [(-1, -1)] * 2, [(1, 1)] * 2, (2, 3), [(0, 0), (1, 1)]
    operation = cpasync.CopyBulkTensorIm2ColG2SOp()
    atom, mapped = cpasync.make_im2col_tma_atom(
        operation, source, layout, out.shape, *corners, *paddings, strides, *taps
    )
    fetch(atom, mapped, layout, (cutlass.Int32(0), cutlass.Int32(0)), out).launch(
        grid=(1, 1, 1), block=(32, 1, 1)
    )


def tensor(array):
    return from_dlpack(array, assumed_align=16)


generator = np.random.default_rng(1)
for kind, swizzle, box in [
    (np.float16, 3, (8, 64)),
    (np.float32, 1, (2, 8, 8)),
    (np.uint8, 0, (2, 3, 2, 4, 16)),
]:
    # The tile is the second along each axis, and the last row of it lies outside.
    host = generator.integers(1, 100, [2 * box[0] - 1] + [3 * size for size in box[1:]]).astype(kind)
    source, out = cp.asarray(host), cp.empty(box, kind)
    fetch_tile(tensor(source), swizzle, (1,) * len(box), tensor(out))
    padded = np.concatenate([host, np.zeros_like(host)])
    np.testing.assert_array_equal(out.get(), padded[tuple(slice(size, 2 * size) for size in box)])

host = generator.integers(1, 100, (3, 9, 8, 32)).astype(np.float16)
images, out = cp.asarray(host), cp.empty((32, 32), np.float16)
fetch_column(tensor(images), tensor(out))
padded = np.pad(host, [(0, 0), (1, 1), (1, 1), (0, 0)])
np.testing.assert_array_equal(out.get(), padded[:, :-2:3, :-2:2].reshape(-1, 32)[:32])
print("passed")
