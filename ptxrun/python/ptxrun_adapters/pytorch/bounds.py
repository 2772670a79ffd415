"""Lets `ptxrun check` see each tensor's bounds.

PyTorch cuts tensors from large blocks with no gap between them, so an overrun would land in a neighbour. With
its cache off, each tensor is an allocation of its exact size, which is fresh and is not reused.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import library

# Graphs and memory pools live in the cache, so it is on from each of these calls to its partner.
POOL_CALLS = {
    "_cuda_beginAllocateToPool": 1,
    "_cuda_beginAllocateCurrentThreadToPool": 1,
    "_cuda_beginAllocateCurrentStreamToPool": 1,
    "_cuda_endAllocateToPool": -1,
}
CAPTURE_CALLS = {"capture_begin": 1, "capture_end": -1}

_open_pools = 0


def separate_tensors() -> None:
    library.hide_frees()
    _count_pools(0)
    for owner, calls in [
        (torch._C, POOL_CALLS),
        (torch.cuda.memory, POOL_CALLS),
        (torch.cuda.CUDAGraph, CAPTURE_CALLS),
    ]:
        for name, change in calls.items():
            if hasattr(owner, name):
                setattr(owner, name, _counting(getattr(owner, name), change))


def _count_pools(change: int) -> None:
    global _open_pools
    _open_pools += change
    torch._C._cuda_cudaCachingAllocator_enable(_open_pools > 0)


def _counting(call: Callable[..., Any], change: int) -> Callable[..., Any]:
    @functools.wraps(call)
    def counted(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        finally:
            _count_pools(change)

    return counted
