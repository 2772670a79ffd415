"""Profilers do not crash, and a program that does nothing wrong hears nothing from ptxrun."""

from __future__ import annotations

import json
import subprocess
import sys
import textwrap
from pathlib import Path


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


def test_profilers_see_the_host_and_name_once_what_they_miss() -> None:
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
        status, name = cupti.cuptiPCSamplingStart(None), ctypes.c_char_p()
        assert cupti.cuptiGetResultString(status, ctypes.byref(name)) == 0
        assert name.value == b"CUPTI_ERROR_NOT_SUPPORTED"
    """
    messages = [message for message in messages_of(program) if "CPU" not in message]
    assert len(set(messages)) == len(messages) and all("CUPTI" in message for message in messages), messages
    assert "cuptiPCSamplingStart" in messages[-1]


def test_proton_times_a_kernel_within_its_range(tmp_path: Path) -> None:
    # Triton reads a kernel's source from its file.
    (tmp_path / "profiled.py").write_text(
        textwrap.dedent(f"""
        import torch, triton, triton.language as tl, triton.profiler as proton

        @triton.jit
        def fill(x):
            tl.store(x + tl.arange(0, 8), 1.0)

        x = torch.zeros(8).cuda()
        proton.start({str(tmp_path / "profile")!r})
        with torch.cuda.nvtx.range("step"):
            fill[(1,)](x)
            fill[(1,)](x)
        proton.finalize()
        assert x.tolist() == [1] * 8
        """)
    )
    messages = messages_of(f"import sys; sys.path.append({str(tmp_path)!r}); import profiled")
    assert [message for message in messages if "CPU" not in message] == []
    [step] = json.loads((tmp_path / "profile.hatchet").read_text())[0]["children"]
    [kernel] = step["children"]
    assert (step["frame"]["name"], kernel["frame"]["name"]) == ("step", "fill")
    assert kernel["metrics"]["count"] == 2 and kernel["metrics"]["time (ns)"] > 0
