"""Keeps PyTorch on its own kernels where it would call cuDNN, which cannot run on ptxrun."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..imports import after_import

# Every choice of cuDNN in ATen reads one of the two flags that these set.
SETTERS = ["_set_cudnn_enabled", "_set_sdp_use_cudnn"]


def install() -> None:
    # This module loads after `torch._C` and before `torch.backends`, which keeps references to the setters.
    after_import("torch._tensor", _disable)


def _disable(tensor_module: Any) -> None:
    native = tensor_module.torch._C
    native._has_cudnn = False
    # A release that lacks one must still import.
    for name in filter(functools.partial(hasattr, native), SETTERS):
        setattr(native, name, _held_off(getattr(native, name)))


def _held_off(setter: Callable[[bool], None]) -> Callable[[bool], None]:
    setter(False)

    @functools.wraps(setter)
    def set_flag(enabled: bool) -> None:
        # The setter still sees an argument of the wrong type, and raises its error.
        setter(False if enabled is True else enabled)

    return set_flag
