"""The adapter of JAX. It leads JAX's CUDA plugin to the device, and keeps JAX from falling back to the CPU."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import release, say
from ..imports import after_import

OLDEST = (0, 5)

FLAGS = (
    # Autotuning would compile and time dozens of kernels for each product.
    "--xla_gpu_autotune_level=0",
    # Products go to cuBLAS, which is host code. XLA's untuned kernel for 8-bit integers is also wrong.
    "--xla_gpu_enable_triton_gemm=false",
    # The plugin has CUB's sort only as machine code, or as PTX for the newest device.
    "--xla_gpu_enable_cub_radix_sort=false",
)

VARIABLES = {
    # JAX would take three quarters of the device's memory, which is the host's.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # The check is for NVIDIA's libraries, which do not run.
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
}


def install() -> None:
    if _has_cuda_plugin():
        after_import("jax._src.xla_bridge", _adapt)


def _has_cuda_plugin() -> bool:
    spec = importlib.util.find_spec("jax_plugins")
    folders = spec and spec.submodule_search_locations or []
    return any(plugin.name.startswith("xla_cuda") for plugin in pkgutil.iter_modules(list(folders)))


def _adapt(bridge: Any) -> None:
    version = sys.modules["jax.version"].__version__
    needed = ("backends", "backends_are_initialized", "config", "xla_client")
    if release(version) < OLDEST or not all(hasattr(bridge, name) for name in needed):
        say(
            f"JAX {version} is not a release that ptxrun can adapt, so it may run on the CPU. "
            f"Install one from {OLDEST[0]}.{OLDEST[1]} to 0.12"
        )
        return
    real = bridge.backends

    # Programs may set their variables after `import jax`, so nothing is decided before this call.
    @functools.wraps(real)
    def backends() -> Any:
        if not _wants_gpu(bridge.config.jax_platforms.value):
            return real()
        if not bridge.backends_are_initialized():
            # JAX looks for the driver's files in /dev.
            bridge.hardware_utils.has_visible_nvidia_gpu = lambda: True
            importlib.import_module(".convolution", __name__).install()
            with _settings():
                real()
                # The plugin has read XLA_FLAGS by now, and this makes jaxlib's own copy of XLA read it.
                bridge.xla_client.CompileOptions()
        found = real()
        if "cuda" not in found:
            raise RuntimeError(
                "ptxrun: JAX's CUDA plugin has not started. To run on the CPU instead, set JAX_PLATFORMS=cpu"
            )
        return found

    bridge.backends = backends


def _wants_gpu(platforms: str | None) -> bool:
    if platforms:
        return not {"cuda", "gpu"}.isdisjoint(platforms.split(","))
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    """Sets the variables only while JAX reads them, so that no child process inherits them."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if flags and not flags.startswith("--"):
        flags = Path(flags).read_text()
    ours = {name: value for name, value in VARIABLES.items() if name not in os.environ}
    # Of two values for a flag, XLA takes the later. Whoever asks for Triton's products needs them tuned.
    wants_triton = re.search(r"--xla_gpu_enable_triton_gemm(=true|=1)?(\s|$)", flags, re.IGNORECASE)
    ours["XLA_FLAGS"] = flags if wants_triton else " ".join([*FLAGS, flags])
    before = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(before)
