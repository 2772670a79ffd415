"""Decides whether an operator runs at once on the calling thread, or is queued.

To wait for the stream and then run is cheaper, and raises errors where they belong. But a kernel ahead may spin
until the host goes on and sets a flag. So a stream that stands still gets its operators queued.
"""

from __future__ import annotations

import torch

from .. import library

PATIENCE_MILLISECONDS = 2000

_held_up: set[int] = set()


def await_turn(name: bytes, stream: int) -> int:
    turn = library.await_turn(name, stream, 0 if stream in _held_up else PATIENCE_MILLISECONDS)
    if turn != library.HELD_UP:
        _held_up.discard(stream)
    elif torch.distributed.is_available() and torch.distributed.is_initialized():
        # NCCL's kernels spin until another rank arrives, which needs nothing of this host.
        return library.await_turn(name, stream)
    else:
        _held_up.add(stream)
    return turn
