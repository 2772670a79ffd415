"""A Numba kernel that reads one column too far."""

import numpy as np
from numba import cuda


@cuda.jit(debug=True, opt=False)
def shift(grid, out):
    row = cuda.threadIdx.x
    out[row] = grid[row, 1]


@cuda.jit(lineinfo=True)
def overrun(grid, out):
    out[0] = grid[1, 3]


grid = cuda.to_device(np.array([[0, 1, 2], [10, 11, 12]], np.float32))
out = cuda.device_array(2, np.float32)
shift[1, 2](grid, out)
overrun[1, 1](grid, out)
cuda.synchronize()
