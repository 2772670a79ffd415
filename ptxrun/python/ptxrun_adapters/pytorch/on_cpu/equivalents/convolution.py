"""Convolutions whose results have the layout that cuDNN would give them. Kernels and compiled graphs rely on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from .widening import where_needed


def layout_of(input: Tensor, weight: Tensor) -> Any:
    if input.dtype == torch.float64:
        return torch.contiguous_format
    layouts = map(suggest_memory_format, (input, weight))
    return next((each for each in layouts if each != torch.contiguous_format), torch.contiguous_format)


def tell_compiler() -> None:
    """`torch.compile` predicts the layout by this function, which would answer for PyTorch without cuDNN."""
    predict = torch._C._conv_determine_backend_memory_format

    def _conv_determine_backend_memory_format(input: Tensor, weight: Tensor, backend: Any) -> Any:
        return layout_of(input, weight) if input.is_cuda else predict(input, weight, backend)

    torch._C._conv_determine_backend_memory_format = _conv_determine_backend_memory_format


def _laid_out(base: str) -> Callable[..., Any]:
    convolve = where_needed(getattr(torch.ops.aten, base).default, base)

    def body(**arguments: Any) -> Any:
        layout = layout_of(arguments["input"], arguments["weight"])
        result = convolve(**arguments)
        if isinstance(result, Tensor):
            return result.contiguous(memory_format=layout)
        *gradients, by_bias = result
        return *(
            each if each is None else each.contiguous(memory_format=layout) for each in gradients
        ), by_bias

    return body


BODIES = {base: _laid_out(base) for base in ["convolution", "_convolution", "convolution_backward"]}
