"""Describes the bytes of a tensor to the checker."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

from torch import Tensor

from .. import library
from .aliases import is_plain

are_watched = functools.cache(library.is_watched)


def of(argument: str, tensor: Tensor, usage: int) -> Iterator[library.Operand]:
    """Yields boxes of rows and slices, which together cover the tensor's elements and none of its gaps."""
    if not (tensor.is_cuda and is_plain(tensor) and tensor.numel()):
        return
    element = tensor.element_size()
    dimensions = [(1, element)]
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        pitch, count = dimensions[-1]
        if stride * element == pitch * count:
            dimensions[-1] = pitch, count * size
        elif stride > 0 and size > 1:
            dimensions.append((stride * element, size))
    (_, width), (row_pitch, rows), (slice_pitch, slices) = [*dimensions, (0, 1), (0, 1)][:3]
    for steps in itertools.product(*(range(0, pitch * count, pitch) for pitch, count in dimensions[3:])):
        address = tensor.data_ptr() + sum(steps)
        yield library.Operand(
            argument.encode(), usage, address, (width, rows, slices), row_pitch or width, slice_pitch
        )
