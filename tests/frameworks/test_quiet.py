"""Profilers do not crash, and a program that does nothing wrong hears nothing from ptxrun."""

from __future__ import annotations

import subprocess
import sys
import textwrap


def messages_of(program: str) -> list[str]:
    """Runs a program that must succeed, and returns the lines that ptxrun writes."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.splitlines() if line.startswith("ptxrun:")]


def test_import_and_ranges_print_nothing() -> None:
    program = """
        import torch

        assert torch.cuda.is_available()
        with torch.cuda.nvtx.range("outer"):
            torch.cuda.nvtx.mark("inner")
    """
    assert messages_of(program) == []


def test_profilers_see_the_host_and_say_once_that_they_miss_the_device() -> None:
    program = """
        import torch

        x = torch.ones(8).cuda()
        only_host = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
        for profiler in only_host, torch.profiler.profile(), torch.autograd.profiler.profile(use_device="cuda"):
            with profiler as profile, torch.profiler.record_function("step"):
                y = x + x
            assert {"step", "aten::add"} <= {event.key for event in profile.key_averages()}
            assert y.tolist() == [2] * 8
        with torch.autograd.profiler.emit_nvtx():
            assert (x + x).tolist() == [2] * 8

        import ctypes

        with open("/proc/self/maps") as maps:
            cupti = ctypes.CDLL(next(line.split()[-1] for line in maps if "libcupti" in line))
        subscriber, name = ctypes.c_void_p(), ctypes.c_char_p()
        status = cupti.cuptiSubscribe(ctypes.byref(subscriber), ctypes.CFUNCTYPE(None)(print), None)
        assert cupti.cuptiGetResultString(status, ctypes.byref(name)) == 0
        assert name.value == b"CUPTI_ERROR_NOT_SUPPORTED"
    """
    messages = [message for message in messages_of(program) if "CPU" not in message]
    assert len(messages) == 1 and "CUPTI" in messages[0], messages
