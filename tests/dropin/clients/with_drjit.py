"""Dr.Jit: a gradient, a loop, a local array and a texture, and the reductions and scans that it ships."""

import drjit as dr
import numpy as np
from drjit.cuda.ad import Array1f, Float, TensorXf, Texture1f, UInt32

generator = np.random.default_rng(1)
host = generator.random(5000, np.float32)
values = Float(host)
dr.enable_grad(values)
total = dr.sum(dr.sin(values) * values)
dr.backward(total)
np.testing.assert_allclose(total.numpy(), (np.sin(host) * host).sum(), rtol=1e-5)
np.testing.assert_allclose(dr.grad(values).numpy(), np.cos(host) * host + np.sin(host), rtol=1e-5)


@dr.syntax
def commonest_digit(number):
    counts = dr.alloc_local(UInt32, 10, value=UInt32(0))
    most = UInt32(0)
    while number != 0:
        counts[number % 10] += 1
        most = dr.maximum(most, counts[number % 10])
        number //= 10
    return most


whole = generator.integers(1, 100000, 5000, np.uint32)
numbers = UInt32(whole)
assert list(commonest_digit(UInt32(numbers))) == [max(map(str(n).count, str(n))) for n in whole]
assert (dr.cumsum(numbers).numpy() == whole.cumsum()).all()
assert (dr.compress(numbers > 50000).numpy() == np.flatnonzero(whole > 50000)).all()
bins = dr.zeros(UInt32, 7)
dr.scatter_add(bins, 1, numbers % 7)
assert (bins.numpy() == np.bincount(whole % 7)).all()

texels = host[:16]
(sampled,) = Texture1f(TensorXf(texels[:, None])).eval(Array1f(Float(host)))
# A texture's weights have eight bits.
np.testing.assert_allclose(sampled.numpy(), np.interp(host, (np.arange(16) + 0.5) / 16, texels), atol=1 / 256)
print("passed")
