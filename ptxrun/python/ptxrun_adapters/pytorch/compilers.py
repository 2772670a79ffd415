"""Fits the compilers that PyTorch runs, the jiterator, Triton and Inductor, to ptxrun's device."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from ..imports import after_import


def install() -> None:
    after_import("torch.cuda", lambda cuda: cuda._lazy_call(_separate_jiterator_cache))
    after_import("triton.knobs", _find_ptxas_for_blackwell)
    after_import("torch._inductor.utils", _drop_needless_warning)


def _separate_jiterator_cache() -> None:
    """The cubins that a run on a GPU has left in the usual folder hold no PTX."""
    if "PYTORCH_KERNEL_CACHE_PATH" not in os.environ:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = os.path.join(caches, "torch", "kernels-with-ptx")
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            os.environ["PYTORCH_KERNEL_CACHE_PATH"] = folder


def _find_ptxas_for_blackwell(knobs: Any) -> None:
    """conda-forge's Triton 3.6 asks for a second `ptxas` from sm_100 on, which its packages lack.

    The PTX of that PyTorch needs such a device, whatever GPU the user has, and the one `ptxas` serves it.
    """
    has_own_tools = Path(knobs.__file__).with_name("backends").joinpath("nvidia", "bin").exists()
    if not has_own_tools and not shutil.which("ptxas-blackwell"):
        ptxas = os.environ.get("TRITON_PTXAS_PATH") or shutil.which("ptxas")
        if ptxas:
            os.environ.setdefault("TRITON_PTXAS_BLACKWELL_PATH", ptxas)


def _drop_needless_warning(utils: Any) -> None:
    """Older releases say that a device as small as ours cannot autotune products, even if nobody asked."""

    def is_wanted(record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith("Not enough SMs"):
            return True
        from torch._inductor import config

        return bool(config.max_autotune or config.max_autotune_gemm)

    logging.getLogger(utils.__name__).addFilter(is_wanted)
