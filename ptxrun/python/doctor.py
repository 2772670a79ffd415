"""Tells `ptxrun doctor` how this Python's PyTorch and JAX would run. The library has loaded their adapters."""

from __future__ import annotations

import importlib
import importlib.util
import sys


def describe_pytorch() -> tuple[bool, str]:
    importlib.import_module("torch")
    verdict: tuple[bool, str] = sys.modules["ptxrun_adapters.pytorch"].verdict
    return verdict


def describe_jax() -> tuple[bool, str]:
    jax = importlib.import_module("jax")
    if jax.default_backend() == "gpu":
        return True, f"JAX {jax.__version__} runs on ptxrun's GPU"
    return (
        False,
        f"JAX {jax.__version__} runs on the CPU. Install `jax[cuda13]`, and leave JAX_PLATFORMS unset",
    )


if __name__ == "__main__":
    name = sys.argv[1]
    if importlib.util.find_spec(name):
        is_fine, text = {"torch": describe_pytorch, "jax": describe_jax}[name]()
        print("ok:" if is_fine else "problem:", text)
