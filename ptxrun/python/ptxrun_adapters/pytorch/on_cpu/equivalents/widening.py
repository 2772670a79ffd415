"""Runs an operator on short floats in single precision, as a GPU does inside its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..rules import entry_for, written_by

WIDE = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}

SHORT = [torch.float16, torch.bfloat16]

WIDENED = {
    # Most processors have no short floats, and PyTorch's own products of them are then very slow.
    r"(add)?(mm|mv|bmm)_?|baddbmm_?|_addmm_activation|v?dot|_?convolution(_backward)?": SHORT,
    # The CPU would round after each addition.
    r"embedding_dense_backward": SHORT,
    # The CPU versions of the rest lack types that the CUDA versions have.
    r"_fft_.*|(reflection|replication)_pad.*": [*SHORT, torch.complex32],
    r".*(avg|max)_(un)?pool3d.*|rrelu_with_noise_?|_?upsample_.*|grid_sampler_.*": SHORT,
    r"multi(label)?_margin_loss.*|sparse_sampled_addmm": SHORT,
    r"(a?(sin|cos|tan)h?|exp|log|r?sqrt|sigmoid|sgn|div|pow|lerp)_?|angle|logaddexp|sum|prod": [
        torch.complex32
    ],
}


def where_needed(overload: Any, base: str) -> Callable[..., Any]:
    """Returns the operator itself, unless it needs widening for some type."""
    types = entry_for(WIDENED, base)
    written = written_by(overload)

    def widened(**arguments: Any) -> Any:
        floats = {
            name: value
            for name, value in arguments.items()
            if isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())
        }
        given = {each.dtype for each in floats.values()}
        # A mixture of types is the operator's to refuse.
        if not given.issubset(types) or len({each.to_real() for each in given}) != 1:
            return overload(**arguments)
        widened = {name: wide(value) for name, value in floats.items()}
        result = overload(**{**arguments, **widened})
        originals = {id(widened[name]): floats[name] for name in written if name in floats}
        for each in filter(lambda each: id(each) in originals, widened.values()):
            store(each, originals[id(each)])

        def narrow(each: Any) -> Any:
            return (
                originals[id(each)] if id(each) in originals else _narrow(each, next(iter(given)).to_real())
            )

        return tuple(map(narrow, result)) if isinstance(result, tuple) else narrow(result)

    return widened if types else overload


def _narrow(result: Any, real: torch.dtype) -> Any:
    if not isinstance(result, Tensor) or result.dtype not in WIDE.values():
        return result
    if result.is_complex():
        # CUDA leaves the transform of bfloat16 in single precision.
        return result.to(torch.complex32) if real == torch.float16 else result
    return result.to(real)


def store(result: Tensor, out: Tensor | None) -> Tensor:
    """Returns the result, or puts it in an `out=`, whose strides stay if its shape is right."""
    if out is None:
        return result
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(WIDE.get(tensor.dtype, tensor.dtype))
