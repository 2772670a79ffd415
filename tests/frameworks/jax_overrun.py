"""A Pallas kernel for `ptxrun check`. With the argument `bug` it has no mask, and stores past its array."""

import sys

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

LENGTH, BLOCK = 1000, 128


def kernel(squares):
    index = pl.program_id(0) * BLOCK + jnp.arange(BLOCK)
    mask = None if sys.argv[1:] == ["bug"] else index < LENGTH
    triton.store(squares.at[index], index * index, mask=mask)


shape = jax.ShapeDtypeStruct((LENGTH,), jnp.int32)
squares = pl.pallas_call(
    kernel, shape, grid=pl.cdiv(LENGTH, BLOCK), compiler_params=triton.CompilerParams()
)()
assert squares.tolist() == [index * index for index in range(LENGTH)]
print("passed")
