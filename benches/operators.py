"""PyTorch's operators for pytorch.py, most on a million floats. Each has a function, and the shapes of its operands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch  # type: ignore[import-not-found]
from torch.nn import attention, functional  # type: ignore[import-not-found]

SQUARE, ROW, HEADS = (1024, 1024), (1024,), (2, 4, 256, 64)


@dataclass
class Operator:
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    kind: Any = torch.float32

    @property
    def tolerance(self) -> float:
        """As a share of the largest result."""
        return 1e-3 if self.kind == torch.float32 else 3e-2


def with_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    def both_passes(*operands: Any) -> Any:
        leaves = [operand.detach().requires_grad_() for operand in operands]
        return torch.autograd.grad(function(*leaves), leaves, operands[0].flip(0))[0]

    return both_passes


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return functional.layer_norm(x, ROW, weight, bias)


def without_cudnn(image: Any, weights: Any) -> Any:
    with torch.backends.cudnn.flags(enabled=False):
        return functional.conv2d(image, weights, padding=1)


def unfused_attention(*operands: Any) -> Any:
    with attention.sdpa_kernel(attention.SDPBackend.MATH):
        return causal_attention(*operands)


causal_attention = partial(functional.scaled_dot_product_attention, is_causal=True)

OPERATORS = {
    "tiny_add": Operator(torch.add, [(16,), (16,)]),
    "tiny_item": Operator(lambda x: torch.tensor(x.item()), [()]),
    "add": Operator(torch.add, [SQUARE, SQUARE]),
    "add_bf16": Operator(torch.add, [SQUARE, SQUARE], torch.bfloat16),
    "add_broadcast": Operator(torch.add, [SQUARE, ROW]),
    "transpose": Operator(lambda x: x.t().contiguous(), [SQUARE]),
    "gelu": Operator(functional.gelu, [SQUARE]),
    "sum": Operator(torch.sum, [SQUARE]),
    "sum_columns": Operator(lambda x: x.sum(0), [SQUARE]),
    "sum_rows": Operator(lambda x: x.sum(1), [SQUARE]),
    "argmax": Operator(lambda x: x.argmax(1), [SQUARE]),
    "softmax": Operator(lambda x: x.softmax(1), [SQUARE]),
    "layer_norm": Operator(layer_norm, [SQUARE, ROW, ROW]),
    "layer_norm_both": Operator(with_gradient(layer_norm), [SQUARE, ROW, ROW]),
    "index": Operator(lambda x, places: x[(300 * places).long().clamp(-1024, 1023)], [SQUARE, ROW]),
    "cumsum": Operator(lambda x: x.cumsum(1), [SQUARE]),
    "sort": Operator(lambda x: x.sort(1).values, [SQUARE]),
    "topk": Operator(lambda x: x.topk(16).values, [SQUARE]),
    # The devices draw different numbers, so only their spread can be compared.
    "randn": Operator(lambda x: torch.randn_like(x)[:16].std().round(decimals=1), [SQUARE]),
    "batch_norm": Operator(lambda x: functional.batch_norm(x, None, None, training=True), [(16, 64, 32, 32)]),
    "conv_im2col": Operator(without_cudnn, [(4, 64, 32, 32), (64, 64, 3, 3)]),
    "attention": Operator(causal_attention, [HEADS] * 3),
    "attention_both": Operator(with_gradient(causal_attention), [HEADS] * 3),
    "attention_bf16": Operator(causal_attention, [HEADS] * 3, torch.bfloat16),
    "attention_bf16_both": Operator(with_gradient(causal_attention), [HEADS] * 3, torch.bfloat16),
    "attention_unfused": Operator(unfused_attention, [HEADS] * 3),
    "product": Operator(torch.mm, [SQUARE, SQUARE]),
}
