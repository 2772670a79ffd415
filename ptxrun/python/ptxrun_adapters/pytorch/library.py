"""The library's functions for this adapter. `cuda/api/src/calls/operators.rs` describes them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import torch

READ, WRITE, WRITE_SOME = range(3)
NOW, CAPTURING, HELD_UP = range(3)
ENDLESS = -1


class Operand(ctypes.Structure):
    _fields_ = [
        ("argument", c_char_p),
        ("usage", c_size_t),
        ("address", c_uint64),
        ("extent", c_uint64 * 3),
        ("row_pitch", c_uint64),
        ("slice_pitch", c_uint64),
    ]


Replay = ctypes.CFUNCTYPE(c_void_p, c_size_t)

# A call through the first releases Python's lock, and one through the second is quicker.
_waiting = ctypes.CDLL(None)
_prompt = ctypes.PyDLL(None)
_waiting.ptxrun_await_turn.argtypes = [c_char_p, c_size_t, c_int, ctypes.POINTER(c_int)]
_waiting.ptxrun_queue_operator.argtypes = [c_char_p, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t]
_waiting.cudaStreamSynchronize.argtypes = [c_size_t]
_waiting.cudaLaunchHostFunc.argtypes = [c_size_t, c_void_p, c_size_t]
host_address = _prompt.ptxrun_host_address
host_address.argtypes = [c_uint64, c_uint64]
host_address.restype = c_void_p


def _check(status: int) -> None:
    if status:
        torch.cuda.check_error(status)


def await_turn(name: bytes, stream: int, patience: int = ENDLESS) -> int:
    turn = c_int()
    _check(_waiting.ptxrun_await_turn(name, stream, patience, turn))
    return turn.value


def synchronize(stream: int) -> None:
    _check(_waiting.cudaStreamSynchronize(stream))


def sleep_in(stream: int, microseconds: int) -> None:
    _check(_waiting.cudaLaunchHostFunc(stream, _waiting.usleep, microseconds))


def queue(name: bytes, stream: int, operands: Sequence[Operand], replay: Any = None, number: int = 0) -> None:
    array = (Operand * len(operands))(*operands)
    _check(_waiting.ptxrun_queue_operator(name, stream, array, len(array), replay, number))


def is_watched() -> bool:
    answer = c_bool()
    _check(_prompt.ptxrun_is_watched(ctypes.byref(answer)))
    return bool(answer)


def hide_frees() -> None:
    _check(_prompt.ptxrun_hide_frees())
