"""`copy_`, of which PyTorch does some as a `cudaMemcpyAsync` and the rest by kernels."""

from __future__ import annotations

import torch
from torch import Tensor

from .dispatch import operator_named
from .rules import CPU_KEYS


def copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    # PyTorch's own copies keep CUDA's rules for waiting and capture, and the checker follows their bytes.
    if not (target.is_cuda and source.is_cuda) or _is_memcpy(target, source):
        return torch.ops.aten.copy_.default.redispatch(CPU_KEYS, target, source, non_blocking)
    if target.device != source.device:
        source = source.resolve_conj().resolve_neg().contiguous().to(target.device)
    return operator_named("copy_")(target, source)


def _is_memcpy(target: Tensor, source: Tensor) -> bool:
    return _form(target) == _form(source) and target.is_contiguous() and source.is_contiguous()


def _form(tensor: Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.is_conj(), tensor.is_neg()
