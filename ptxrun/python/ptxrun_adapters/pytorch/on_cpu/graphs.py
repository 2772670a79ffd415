"""Operators that the device runs later: in a CUDA graph, or in a stream that is held up."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import library
from . import sharing, turns
from .modes import below_modes

# The library may clone a graph, and cannot enter Python to release a node. So nodes stay, and they are small.
_nodes: list[Callable[[], None]] = []
_causes: list[Any] = []


def add_node(name: bytes, stream: int, operands: list[library.Operand], replay: Callable[[], None]) -> None:
    with sharing.LOCK:
        number = len(_nodes)
        _nodes.append(replay)
    library.queue(name, stream, operands, _RUN_NODE, number)


def _run_node(number: int) -> int | None:
    try:
        below_modes(_nodes[number])()
    except BaseException as error:  # noqa: BLE001 - ctypes would drop it, and the graph would go on.
        _causes.append(ctypes.create_string_buffer(str(error).encode()))
        return ctypes.addressof(_causes[-1])
    return None


_RUN_NODE = library.Replay(_run_node)


def install() -> None:
    launch = torch.cuda.CUDAGraph.replay

    # A node needs Python's lock. An extension may hold that while it waits for the device, so no node may be
    # left when the program goes on.
    @functools.wraps(launch)
    def replay(graph: Any) -> None:
        with sharing.LOCK:
            launch(graph)
            turns.await_turn(b"CUDAGraph.replay", torch.cuda.current_stream().cuda_stream)

    torch.cuda.CUDAGraph.replay = replay
