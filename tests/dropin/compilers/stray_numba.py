"""A Numba kernel that writes past its array."""

from numba import cuda


@cuda.jit(lineinfo=True)
def fill(out):
    place = cuda.grid(1)
    out[place] = 1  # stray


fill[1, 128](cuda.device_array(100, "f4"))
cuda.synchronize()
