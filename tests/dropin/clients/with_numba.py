"""numba-cuda: shared memory, a barrier, an atomic, and device functions with and without debug information."""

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


@cuda.jit(device=True, debug=True, opt=False)
def successor(value):
    return value + 1


@cuda.jit(device=True, debug=True, opt=False)
def twice_successor(value):
    return 2 * successor(value)


# Numba links `successor` in once for each caller.
@cuda.jit(debug=True, opt=False)
def call_both(value):
    value[0] = 100 * twice_successor(value[0]) + successor(value[0])


start = np.arange(128 * BLOCK)
values, total = cuda.to_device(start), cuda.to_device(np.zeros(1, np.int64))
reverse_and_sum[128, BLOCK](values, total)
assert (values.copy_to_host() == start.reshape(-1, BLOCK)[:, ::-1].ravel()).all()
assert total[0] == (start**2).sum()
value = cuda.to_device(np.array([6]))
call_both[1, 1](value)
assert value[0] == 1407
print("passed")
