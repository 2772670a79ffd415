"""numba-cuda with debug information, which links a device function in once for each caller."""

import numpy as np
from numba import cuda


@cuda.jit(device=True, debug=True, opt=False)
def successor(value):
    return value + 1


@cuda.jit(device=True, debug=True, opt=False)
def twice_successor(value):
    return 2 * successor(value)


@cuda.jit(debug=True, opt=False)
def call_both(value):
    value[0] = 100 * twice_successor(value[0]) + successor(value[0])


value = cuda.to_device(np.array([6]))
call_both[1, 1](value)
assert value[0] == 1407
print("passed")
