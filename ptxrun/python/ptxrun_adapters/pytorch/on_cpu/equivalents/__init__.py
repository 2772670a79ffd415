"""What computes each operator on CPU tensors: its CPU version, or an equivalent where that is missing or differs.

An equivalent takes the operator's arguments by their names. One with a parameter `draw` gets seeds by it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from . import attention, convolution, norms, pointwise, products, recurrent, widening

Body = Callable[..., Any]

EQUIVALENTS: dict[str, Body] = {
    name: body
    for topic in (attention, convolution, norms, pointwise, products, recurrent)
    for name, body in topic.BODIES.items()
}


def body_of(overload: Any, name: str) -> Body:
    qualified = f"aten::{name}"
    base = name.partition(".")[0]
    if name in EQUIVALENTS:
        return _fitted(EQUIVALENTS[name], overload, qualified)
    if _is_cuda_only(qualified):
        return functools.partial(_refuse, qualified)
    return widening.where_needed(overload, base)


def draws_seeds(name: str) -> bool:
    return name in EQUIVALENTS and "draw" in inspect.signature(EQUIVALENTS[name]).parameters


def _is_cuda_only(qualified: str) -> bool:
    keys = ["CPU", "SparseCPU", "SparseCsrCPU", "NestedTensorCPU", "CompositeImplicitAutograd"]
    keys += ["CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"]
    return not any(torch._C._dispatch_has_kernel_for_dispatch_key(qualified, key) for key in keys)


def _refuse(what: str, /, **_: Any) -> None:
    raise NotImplementedError(
        f"ptxrun: {what} is not implemented: PyTorch has it only as machine code for GPUs, and not for the CPU"
    )


def _fitted(body: Body, overload: Any, qualified: str) -> Body:
    """Fills in the defaults, and refuses an argument that the equivalent would ignore, as a new release may add."""
    known = inspect.signature(body).parameters
    if any(each.kind is each.VAR_KEYWORD for each in known.values()):
        return body
    defaults = {
        each.name: each.default_value for each in overload._schema.arguments if each.has_default_value()
    }

    def fitted(**arguments: Any) -> Any:
        for name, value in arguments.items():
            if name not in known and not (
                value is None or (name in defaults and _equals(value, defaults[name]))
            ):
                _refuse(f"{qualified} with `{name}`")
        return body(**{name: value for name, value in {**defaults, **arguments}.items() if name in known})

    return fitted


def _equals(value: Any, default: Any) -> bool:
    return not isinstance(value, torch.Tensor) and bool(value == default)
