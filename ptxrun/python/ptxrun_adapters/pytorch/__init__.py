"""The adapter of PyTorch."""

from __future__ import annotations

from typing import Any

from ..imports import after_import
from . import cudnn


def install() -> None:
    cudnn.install()
    after_import("torch.cuda", _adapt)


def _adapt(cuda: Any) -> None:
    pass
