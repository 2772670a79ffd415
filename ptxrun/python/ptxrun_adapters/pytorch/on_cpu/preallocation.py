"""Spares the copy of a large result, by having the operator's `out=` form write straight to the device.

That needs the result's shape beforehand. A program repeats its calls, so the shape is remembered from the first.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import equivalents

# Below this many bytes, a copy takes less time than the bookkeeping here.
WORTHWHILE = 1 << 15
MAX_SIGNATURES = 1024


class Preallocation:
    def __init__(self, out_form: Any, name: str) -> None:
        self.body = equivalents.body_of(out_form, name)
        self.outputs = [each.name for each in out_form._schema.arguments if each.is_out]
        self.shapes: dict[Any, list[tuple[Any, ...]]] = {}

    @classmethod
    def of(cls, overload: Any, name: str) -> Preallocation | None:
        """Only a structured operator is sure to compute the same in both forms."""
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        is_structured = has_kernel(f"aten::{name}", "CompositeExplicitAutogradNonFunctional")
        is_plain = not overload._schema.is_mutable and name not in equivalents.EQUIVALENTS
        if not (is_structured and is_plain) or torch.Tag.dynamic_output_shape in overload.tags:
            return None
        packet = overload.overloadpacket
        for each in packet.overloads():
            other = getattr(packet, each)
            if other._schema.is_mutable and _inputs(other) == _inputs(overload):
                return cls(other, f"{packet.__name__}.{each}")
        return None

    def allocate(self, arguments: dict[str, Any], device: torch.device) -> list[Tensor]:
        """Returns the results for a call that has been seen, and otherwise nothing."""
        shapes = self.shapes.get(_signature(arguments), []) if self.shapes else []
        return [
            torch.empty_strided(size, stride, dtype=dtype, device=device) for size, stride, dtype in shapes
        ]

    def remember(self, arguments: dict[str, Any], results: list[Tensor]) -> None:
        # The `out=` form of `linalg.qr` fails on an empty result.
        sizes = [each.nbytes for each in results]
        if len(sizes) == len(self.outputs) and min(sizes) > 0 and max(sizes) >= WORTHWHILE:
            if len(self.shapes) == MAX_SIGNATURES:
                self.shapes.clear()
            self.shapes[_signature(arguments)] = [(each.shape, each.stride(), each.dtype) for each in results]


def _inputs(overload: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in overload._schema.arguments if not each.is_out]


def _signature(arguments: dict[str, Any]) -> Any:
    return torch.get_default_dtype(), *arguments, *map(_form, arguments.values())


def _form(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride()
    # In Python 1 equals 1.0, but they give results of different types.
    return tuple(map(_form, value)) if isinstance(value, (list, tuple)) else (type(value), value)
