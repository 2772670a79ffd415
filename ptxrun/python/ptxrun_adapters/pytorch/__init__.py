"""The adapter of PyTorch."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from .. import release, say
from ..imports import after_import
from . import compilers, cudnn, extensions

OLDEST = (2, 8)
# These are the ways in which a release fails that has changed what the adapter relies on.
MISFITS = (AttributeError, ImportError, RuntimeError, TypeError)

# Whether operators on `cuda` can run, and how. `ptxrun doctor` prints this.
verdict = (False, "this PyTorch does not load as the releases that ptxrun knows")


def install() -> None:
    compilers.install()
    cudnn.install()
    extensions.install()
    # This is among the last modules of `import torch`. All operators exist by then, and none of the program's.
    after_import("torch._meta_registrations", lambda module: _adapt(module.torch))


def _adapt(torch: Any) -> None:
    global verdict
    name = f"PyTorch {torch.__version__}"
    if torch.version.cuda is None:
        verdict = False, f"{name} was built without CUDA"
    elif _has_usable_ptx(torch._C._cuda_getArchFlags() or ""):
        verdict = True, f"{name} has PTX, so its own CUDA kernels run on ptxrun"
    else:
        verdict = _move_to_cpu(torch, name)
        # A program that never uses CUDA hears nothing.
        torch.cuda._lazy_call(functools.partial(say, verdict[1]))
    if verdict[0]:
        torch.cuda._lazy_call(functools.partial(_prepare_check, torch))


def _has_usable_ptx(targets: str) -> bool:
    """Whether the device runs a target such as `compute_120`. `auto` takes a device that does."""
    device = re.fullmatch(r"sm_(\d+)", os.environ.get("PTXRUN_DEVICE", ""))
    return any(not device or int(each) <= int(device[1]) for each in re.findall(r"compute_(\d+)", targets))


def _move_to_cpu(torch: Any, name: str) -> tuple[bool, str]:
    try:
        _require_known(torch)
        from . import on_cpu

        on_cpu.install()
    except MISFITS as error:
        return False, f"cannot adapt {name}, so its operators cannot run on `cuda`: {error}"
    how = "its built-in operators run as CPU code. All other kernels run on ptxrun"
    return True, f"{name} has no PTX for the device, so {how}"


def _prepare_check(torch: Any) -> None:
    from . import bounds, library

    try:
        if library.is_watched():
            _require_known(torch)
            bounds.separate_tensors()
    except MISFITS as error:
        say(
            f"cannot adapt PyTorch {torch.__version__}, so `check` does not know its tensors' bounds: {error}"
        )


def _require_known(torch: Any) -> None:
    if release(torch.__version__) < OLDEST:
        raise RuntimeError("ptxrun knows the releases from {}.{} on".format(*OLDEST))
