"""Runs an operator on short floats in single precision, as a GPU does inside its kernel."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

WIDE = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}

# Most processors have no short floats, and PyTorch's products of them are then slow by a factor of 100.
_PRODUCTS = r"(add)?(mm|mv|bmm)_?|baddbmm_?|_addmm_activation|v?dot|_?convolution(_backward)?"
# The CPU versions of these lack a short type that the CUDA versions have.
_LACKING = (
    r"_fft_.*|.*(avg|max)_(un)?pool3d.*|rrelu_with_noise_?|_?upsample_.*|grid_sampler_.*|.*_pad[123]d.*"
)
WIDENED = re.compile(f"{_PRODUCTS}|{_LACKING}")


def in_single_precision(overload: Any) -> Callable[..., Any]:
    written = [
        each.name for each in overload._schema.arguments if each.alias_info and each.alias_info.is_write
    ]

    def widened(**arguments: Any) -> Any:
        floats = {
            name: value
            for name, value in arguments.items()
            if isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())
        }
        # A mixture of types is the operator's to refuse.
        if not floats or any(each.dtype not in WIDE for each in floats.values()):
            return overload(**arguments)
        real, *others = {each.dtype.to_real() for each in floats.values()}
        if others:
            return overload(**arguments)
        wide = {name: value.to(WIDE[value.dtype]) for name, value in floats.items()}
        result = overload(**{**arguments, **wide})
        originals = {id(wide[name]): floats[name] for name in written if name in wide}
        for name in filter(wide.__contains__, written):
            if floats[name].shape != wide[name].shape:
                floats[name].resize_(wide[name].shape)
            floats[name].copy_(wide[name])

        def narrow(each: Any) -> Any:
            if id(each) in originals:
                return originals[id(each)]
            if isinstance(each, Tensor) and each.dtype in WIDE.values():
                return each.to(torch.complex32 if each.is_complex() else real)
            return each

        return tuple(map(narrow, result)) if isinstance(result, tuple) else narrow(result)

    return widened


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(WIDE.get(tensor.dtype, tensor.dtype))
