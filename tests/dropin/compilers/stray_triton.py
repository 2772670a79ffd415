"""A Triton kernel that writes past its tensor, in a function that it calls."""

import triton
import triton.language as tl
from cuda.core import Device


class Tensor:
    dtype = tl.float32

    def __init__(self, count):
        self.buffer = device.allocate(4 * count, stream=device.default_stream)

    def data_ptr(self):
        return int(self.buffer.handle)


@triton.jit
def put(places):
    tl.store(places, 1.0)  # put


@triton.jit
def fill(out):
    places = out + tl.arange(0, 128)
    put(places)  # stray


device = Device()
device.set_current()
out = Tensor(100)
fill[(1,)](out)
device.sync()
