"""JAX's Triton products, callbacks, graphs and devices. This needs `--devices 2`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

rng = np.random.default_rng(9)
A, B = rng.integers(-4, 5, (2, 64, 64)).astype(np.float32)


@pytest.fixture(autouse=True)
def is_on_the_device_and_silent(capfd):
    assert [device.platform for device in jax.devices()] == ["gpu", "gpu"]
    yield
    # Some releases of XLA print warnings of their own here.
    assert "ptxrun: " not in capfd.readouterr().err


@pytest.mark.parametrize("kind", [jnp.float32, jnp.bfloat16, jnp.float16])
def test_a_product_by_triton(kind):
    multiply = jax.jit(lambda a, b: jnp.dot(a, b, preferred_element_type=jnp.float32))
    operands = A.astype(kind), B.astype(kind)
    compiled = multiply.lower(*operands).compile({"xla_gpu_enable_triton_gemm": True})
    assert "__triton" in compiled.as_text()
    np.testing.assert_array_equal(compiled(*operands), A @ B)


def test_a_graph_follows_its_arguments():
    def layers(a, b):
        for _ in range(6):
            a = (a @ b).T % 7
        return a

    compiled = jax.jit(layers).lower(A, B).compile({"xla_gpu_graph_min_graph_size": 1})
    results = [compiled(A + shift, B) for shift in range(4)]
    np.testing.assert_array_equal(results, [layers(A + shift, B) for shift in range(4)])


def test_callbacks_come_in_order(capfd):
    seen = []

    def step(total, x):
        jax.debug.print("total {}", total, ordered=True)
        io_callback(lambda it: seen.append(int(it)), None, x, ordered=True)
        return total + x, None

    assert jax.lax.scan(step, 0, jnp.arange(1, 4))[0] == 6
    jax.effects_barrier()
    assert seen == [1, 2, 3]
    printed, messages = capfd.readouterr()
    assert printed == "total 0\ntotal 1\ntotal 3\n"
    assert "ptxrun: " not in messages


def test_arrays_stay_where_they_are_put():
    first, second = jax.devices()
    product = jax.device_put(jax.device_put(A, first) + 1, second) @ B
    assert product.device == second
    np.testing.assert_array_equal(product, (A + 1) @ B)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_convolution_of_a_sharded_batch(kind):
    def convolve(images):
        return jax.lax.conv(images, B[:2, :9].reshape(2, 1, 3, 3), (1, 1), "SAME")

    images = A.reshape(4, 1, 32, 32)
    expected = convolve(jax.device_put(images, jax.devices("cpu")[0]))
    rows = NamedSharding(jax.make_mesh((2,), ("x",), axis_types=(kind,)), P("x"))
    np.testing.assert_array_equal(jax.jit(convolve)(jax.device_put(images, rows)), expected)


def test_collective_sum():
    sums = jax.pmap(lambda x: jax.lax.psum(x, "device"), "device")(np.stack([A, B]))
    np.testing.assert_array_equal(sums, [A + B, A + B])
