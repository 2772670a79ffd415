"""Products with a wider result, and scaled products of 8-bit floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .widening import store, wide


def _check_types(first: Tensor, second: Tensor, out_dtype: torch.dtype) -> None:
    if first.dtype != second.dtype or out_dtype not in (first.dtype, wide(first.new_empty(0)).dtype):
        raise RuntimeError(f"cannot make {out_dtype} from a product of {first.dtype} and {second.dtype}")


def product(multiply: Any) -> Callable[..., Tensor]:
    def body(self: Tensor, mat2: Tensor, out_dtype: torch.dtype, out: Tensor | None = None) -> Tensor:
        _check_types(self, mat2, out_dtype)
        return store(multiply(wide(self), wide(mat2)).to(out_dtype), out)

    return body


def addmm(
    self: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    out_dtype: torch.dtype,
    beta: Any,
    alpha: Any,
    out: Tensor | None = None,
) -> Tensor:
    _check_types(mat1, mat2, out_dtype)
    add = torch.addmm if mat1.dim() == 2 else torch.baddbmm
    return store(add(wide(self), wide(mat1), wide(mat2), beta=beta, alpha=alpha).to(out_dtype), out)


def baddbmm(
    self: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    out_dtype: torch.dtype,
    beta: Any,
    alpha: Any,
    out: Tensor | None = None,
) -> Tensor:
    return addmm(self, batch1, batch2, out_dtype, beta, alpha, out)


def scaled_mm(
    self: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    scale_result: Tensor | None,
    out_dtype: torch.dtype | None,
    use_fast_accum: bool,
    out: Tensor | None = None,
) -> Tensor:
    if torch.cuda.get_device_capability() < (8, 9):
        raise RuntimeError(
            "torch._scaled_mm is only supported on CUDA devices with compute capability >= 8.9"
        )
    if self.dtype == mat2.dtype == torch.float8_e5m2:
        raise RuntimeError("Multiplication of two Float8_e5m2 matrices is not supported")
    if scale_a.dtype != torch.float32 or scale_b.dtype != torch.float32:
        raise NotImplementedError(
            f"ptxrun: aten::_scaled_mm with scales of {scale_a.dtype} is not implemented"
        )
    # The kernel for shapes alone has CUDA's rules for layouts and sizes.
    shapes = [
        each if each is None else each.to("meta")
        for each in (self, mat2, scale_a, scale_b, bias, scale_result)
    ]
    dtype = torch._scaled_mm(*shapes, out_dtype, use_fast_accum).dtype
    result = _scaled(self, scale_a) @ _scaled(mat2, scale_b)
    if bias is not None:
        result += bias
    if dtype.itemsize == 1:
        limit = torch.finfo(dtype).max
        result = (result if scale_result is None else result * scale_result).clamp_(-limit, limit)
    return store(result.to(dtype), out)


def _scaled(matrix: Tensor, scale: Tensor) -> Tensor:
    """One scale serves the whole matrix, a row or a column, or 128 elements in either direction."""
    for dimension, count in enumerate(scale.shape if scale.dim() == 2 else []):
        if count not in (1, matrix.size(dimension)):
            scale = scale.repeat_interleave(128, dimension).narrow(dimension, 0, matrix.size(dimension))
    return matrix.float() * scale


def scaled_mm_v2(
    self: Tensor,
    mat2: Tensor,
    scale_a: list[Tensor],
    recipe_a: list[int],
    swizzle_a: list[int],
    scale_b: list[Tensor],
    recipe_b: list[int],
    swizzle_b: list[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    use_fast_accum: bool,
    out: Tensor | None = None,
) -> Tensor:
    by_tensor, by_row = [0], [1]
    if recipe_a != recipe_b or recipe_a not in (by_tensor, by_row) or any(swizzle_a + swizzle_b):
        raise NotImplementedError("ptxrun: aten::_scaled_mm_v2 with scales for blocks is not implemented")
    return scaled_mm(self, mat2, scale_a[0], scale_b[0], bias, None, out_dtype, use_fast_accum, out)


_WIDER = {"mm": product(torch.mm), "bmm": product(torch.bmm), "addmm": addmm, "baddbmm": baddbmm}
_SCALED: dict[str, Callable[..., Any]] = {"_scaled_mm": scaled_mm, "_scaled_mm_v2": scaled_mm_v2}
BODIES: dict[str, Callable[..., Any]] = {
    **{f"{name}.{overload}": body for name, body in _WIDER.items() for overload in ("dtype", "dtype_out")},
    **{name + overload: body for name, body in _SCALED.items() for overload in ("", ".out")},
}
