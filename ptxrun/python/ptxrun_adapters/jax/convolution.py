"""Lowers a convolution to a gather of its windows and a matrix product, since there is no cuDNN.

XLA can write a kernel for one itself, but that gets reversed windows and groups of batches wrong.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.interpreters import mlir


def install() -> None:
    mlir.register_lowering(lax.conv_general_dilated_p, _lower, platform="cuda")


def _lower(context: Any, *operands: Any, **parameters: Any) -> Any:
    # A type may name a sharding, which JAX could not follow through the gather.
    types = [jax.core.ShapedArray(operand.shape, operand.dtype) for operand in context.avals_in]
    convolve = functools.partial(_convolve, result=context.avals_out[0], **parameters)
    return mlir.lower_fun(convolve, multiple_results=False)(context.replace(avals_in=types), *operands)


def _convolve(
    images: Any,
    filters: Any,
    *,
    result: Any,
    window_strides: tuple[int, ...],
    padding: tuple[tuple[int, int], ...],
    lhs_dilation: tuple[int, ...],
    rhs_dilation: tuple[int, ...],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    precision: Any,
    **_: Any,
) -> Any:
    image_axes, filter_axes, result_axes = dimension_numbers
    rank = len(window_strides)
    groups = feature_group_count * batch_group_count

    # With the channels last, a window's elements lie in long runs.
    images = images.transpose(image_axes[0], *image_axes[2:], image_axes[1])
    margins = [(*padding[axis], lhs_dilation[axis] - 1) for axis in range(rank)]
    images = lax.pad(images, np.zeros((), images.dtype), [(0, 0, 0), *margins, (0, 0, 0)])
    images = _split(images, 0 if batch_group_count > 1 else rank + 1, groups)
    filters = _split(filters.transpose(*filter_axes[2:], filter_axes[1], filter_axes[0]), rank + 1, groups)

    shape = [result.shape[axis] for axis in result_axes[2:]] + list(filters.shape[1:-2])
    count = functools.partial(lax.broadcasted_iota, np.int32, shape)
    places = [
        count(axis) * window_strides[axis] + count(rank + axis) * rhs_dilation[axis] for axis in range(rank)
    ]
    # Fused with the transposition, the gather would read each element from afar, once for each tap.
    images = lax.optimization_barrier(images)
    windows = images.at[(slice(None), slice(None), *places)].get(mode="promise_in_bounds")

    # The axes of `windows` are group, image, place, tap and channel; those of `filters` are group, tap,
    # channel and filter.
    summed = (range(rank + 2, windows.ndim), range(1, rank + 2))
    sums = lax.dot_general(windows, filters, (summed, ([0], [0])), precision, result.dtype)
    sums = sums.transpose(1, 0, rank + 2, *range(2, rank + 2))
    return sums.reshape([result.shape[axis] for axis in result_axes]).transpose(
        np.argsort(result_axes).tolist()
    )


def _split(array: Any, axis: int, groups: int) -> Any:
    """Cuts an axis into groups, which become the first axis."""
    shape = (*array.shape[:axis], groups, array.shape[axis] // groups, *array.shape[axis + 1 :])
    return jax.numpy.moveaxis(array.reshape(shape), axis, 0)
