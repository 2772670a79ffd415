import numpy as np
from numba import cuda


@cuda.jit
def scale(values, factor):
    i = cuda.grid(1)
    if i < values.size:
        values[i] *= factor


def test_scale():
    values = cuda.to_device(np.arange(100_000.0))
    scale[391, 256](values, 2.5)
    assert np.array_equal(values.copy_to_host(), 2.5 * np.arange(100_000.0))
