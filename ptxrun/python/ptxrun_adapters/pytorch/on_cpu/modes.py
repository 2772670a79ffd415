"""Hides the way in which an operator is carried out from the program's modes, which have seen the operator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_KEYS = ["AutocastCPU", "AutocastCUDA", "AutogradFunctionality", "AutogradOther", "ADInplaceOrView"]
_HIDDEN = functools.reduce(
    lambda keys, name: keys.add(getattr(torch._C.DispatchKey, name)),
    _KEYS,
    torch._C.DispatchKeySet(torch._C.DispatchKey.Undefined),
)


def below_modes(function: Callable[..., Any]) -> Callable[..., Any]:
    def hidden(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(_HIDDEN):
            return function(*args, **kwargs)

    return hidden


# Between two graphs of `torch.compile`, Dynamo would compile any Python frame that starts.
_frames = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    below_modes(print).__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)
