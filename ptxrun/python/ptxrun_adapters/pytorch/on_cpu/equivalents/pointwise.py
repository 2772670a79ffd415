"""Dropout, softmax and a few more, which have forms or types of their own on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..seeds import Draw, seeded
from .widening import WIDE, store, wide

aten = torch.ops.aten


def fused_dropout(self: Tensor, p: float, draw: Draw) -> tuple[Tensor, Tensor]:
    """Here `p` is the chance that an element is kept."""
    mask = torch.empty_like(self, dtype=torch.uint8).bernoulli_(p, generator=seeded(draw()))
    return masked_scale(self, mask, 1 / p if p else 0), mask


def native_dropout(input: Tensor, p: float, train: bool | None, draw: Draw) -> tuple[Tensor, Tensor]:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    output, mask = fused_dropout(input, 1 - p, draw)
    return output, mask.view(torch.bool)


def masked_scale(self: Tensor, mask: Tensor, scale: float) -> Tensor:
    return (self * mask).mul_(scale)


def softmax(forward: Any) -> Callable[..., Tensor]:
    def body(self: Tensor, dim: int, half_to_float: bool) -> Tensor:
        return forward(self.float() if half_to_float else self, dim, False)

    return body


def softmax_backward(backward: Any) -> Callable[..., Tensor]:
    def body(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
        return backward(grad_output, output, dim, output.dtype).to(input_dtype)

    return body


def histc(self: Tensor, bins: int, min: float, max: float, out: Tensor | None = None) -> Tensor:
    exact = self if self.is_floating_point() else self.double()
    return store(torch.histc(exact, bins, min, max).to(self.dtype), out)


def absolute(self: Tensor, out: Tensor) -> Tensor:
    return store(self, out) if self.dtype == torch.bool else torch.abs(self, out=out)


def trace(self: Tensor) -> Tensor:
    if self.dim() != 2:
        raise RuntimeError("expected a matrix")
    return wide(self.diagonal()).sum().to(self.dtype) if self.dtype in WIDE else self.diagonal().sum()


BODIES: dict[str, Callable[..., Any]] = {
    "histc": histc,
    "histc.out": histc,
    "abs.out": absolute,
    "trace": trace,
    "native_dropout": native_dropout,
    "_fused_dropout": fused_dropout,
    "_masked_scale": masked_scale,
    "_softmax": softmax(aten._softmax.default),
    "_log_softmax": softmax(aten._log_softmax.default),
    "_softmax_backward_data": softmax_backward(aten._softmax_backward_data.default),
    "_log_softmax_backward_data": softmax_backward(aten._log_softmax_backward_data.default),
}
