"""Pallas kernels run with either back end. JAX 0.12 has only Mosaic GPU, which needs `absl-py`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl

A, B = np.random.default_rng(9).integers(-4, 5, (2, 128, 64)).astype(np.float32)


def test_mosaic_gpu():
    from jax.experimental.pallas import mosaic_gpu

    def kernel(a, b, result):
        result[...] = a[...] * b[...] + 1

    result = mosaic_gpu.kernel(kernel, out_type=jax.ShapeDtypeStruct(A.shape, A.dtype))(A, B)
    assert result.device.platform == "gpu"
    np.testing.assert_array_equal(result, A * B + 1)


@pytest.mark.parametrize("kind", [jnp.float32, jnp.bfloat16, jnp.float16])
def test_triton(kind):
    from jax.experimental.pallas import triton

    def kernel(a, b, product):
        product[...] = jnp.maximum(jnp.dot(a[...], b[...], preferred_element_type=jnp.float32), 0)

    multiply = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(A.shape, jnp.float32),
        grid=(4, 2),
        in_specs=[pl.BlockSpec((32, 64), lambda i, j: (i, 0)), pl.BlockSpec((64, 32), lambda i, j: (0, j))],
        out_specs=pl.BlockSpec((32, 32), lambda i, j: (i, j)),
        compiler_params=triton.CompilerParams(num_warps=2),
    )
    np.testing.assert_array_equal(multiply(A.astype(kind), B[:64].astype(kind)), np.maximum(A @ B[:64], 0))
