"""The adapter of JAX. It leads the CUDA plugin to the device, and keeps JAX from falling back to the CPU."""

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

from .. import say
from ..imports import after_import

# Earlier releases give cuBLAS a misaligned workspace.
OLDEST = (0, 6, 2)

FLAGS = (
    # Autotuning would compile and time dozens of kernels for each product.
    "--xla_gpu_autotune_level=0",
    # Products go to cuBLAS, which is host code. XLA's untuned kernel for 8-bit integers is also wrong.
    "--xla_gpu_enable_triton_gemm=false",
    # The plugin has CUB's sort only as machine code, or as PTX for the newest device.
    "--xla_gpu_enable_cub_radix_sort=false",
)


def install() -> None:
    spec = importlib.util.find_spec("jax_plugins")
    modules = pkgutil.iter_modules(list(spec and spec.submodule_search_locations or []))
    plugins = [f"jax_plugins.{module.name}" for module in modules if module.name.startswith("xla_cuda")]
    if plugins:
        after_import("jax._src.xla_bridge", functools.partial(_adapt, plugins=plugins))


def _adapt(bridge: Any, plugins: list[str]) -> None:
    version = sys.modules["jax.version"]
    needed = ("backends", "backends_are_initialized", "config", "hardware_utils", "xla_client")
    if version.__version_info__ < OLDEST or not all(hasattr(bridge, name) for name in needed):
        say(f"cannot adapt JAX {version.__version__}, so it may run on the CPU. Install one of 0.6.2 to 0.12")
        return
    for plugin in plugins:
        after_import(plugin, _skip_version_check)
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
            with _variables(_settings()):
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


def _skip_version_check(plugin: Any) -> None:
    """The check needs CUPTI. JAX's variable for skipping it makes older releases print."""
    plugin._check_cuda_versions = lambda *arguments, **options: None


def _wants_gpu(platforms: str | None) -> bool:
    if platforms:
        return not {"cuda", "gpu"}.isdisjoint(platforms.split(","))
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def _settings() -> dict[str, str]:
    # JAX would take three quarters of the device's memory, which is the host's.
    defaults = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if os.environ.get("PTXRUN_TOOL") == "check":
        # Only this allocator gives each array an allocation of its size, whose bounds the checker knows.
        defaults["XLA_PYTHON_CLIENT_ALLOCATOR"] = "cuda_async"
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if flags and not flags.startswith("--"):
        flags = Path(flags).read_text()
    # Whoever asks for Triton's products needs them tuned.
    wants_triton = re.search(r"--xla_gpu_enable_triton_gemm(=true|=1)?(\s|$)", flags, re.IGNORECASE)
    ours = [flag for flag in FLAGS if not (wants_triton and "autotune" in flag)]
    settings = {name: os.environ.get(name) or value for name, value in defaults.items()}
    # Of two values for a flag, XLA takes the later.
    return {**settings, "XLA_FLAGS": " ".join([*ours, flags])}


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    """Sets variables only while JAX reads them, so that no child process inherits them."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
