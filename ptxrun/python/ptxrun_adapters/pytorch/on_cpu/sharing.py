"""Keeps operators off memory that is being shared with another process.

Sharing a tensor moves the pages of its whole block, and would lose what another thread writes there meanwhile.
"""

from __future__ import annotations

import threading
from typing import Any

import torch

LOCK = threading.RLock()


def install() -> None:
    share = torch.UntypedStorage._share_cuda_

    def _share_cuda_(*args: Any, **kwargs: Any) -> Any:
        with LOCK:
            return share(*args, **kwargs)

    torch.UntypedStorage._share_cuda_ = _share_cuda_
