"""numba-cuda: shared memory, a barrier, an atomic and a device function."""

import numpy as np
from numba import cuda, int64

BLOCK = 64


@cuda.jit(device=True)
def square(value):
    return value * value


@cuda.jit
def reverse_and_sum(values, total):
    tile = cuda.shared.array(BLOCK, int64)
    tile[cuda.threadIdx.x] = values[cuda.grid(1)]
    cuda.syncthreads()
    values[cuda.grid(1)] = tile[BLOCK - 1 - cuda.threadIdx.x]
    cuda.atomic.add(total, 0, square(tile[cuda.threadIdx.x]))


start = np.arange(128 * BLOCK)
values, total = cuda.to_device(start), cuda.to_device(np.zeros(1, np.int64))
reverse_and_sum[128, BLOCK](values, total)
assert (values.copy_to_host() == start.reshape(-1, BLOCK)[:, ::-1].ravel()).all()
assert total[0] == (start**2).sum()
print("passed")
