"""The fused cells of LSTMs and GRUs. A workspace holds what the backward pass needs, in CUDA's order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .widening import wide


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return wide(gates) if bias is None else wide(gates) + bias


def _as(model: Tensor, *results: Tensor | None) -> tuple[Tensor | None, ...]:
    return tuple(each if each is None else each.to(model.dtype).contiguous() for each in results)


def lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> Any:
    gates = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    admit, forget, cell, emit = gates.chunk(4, 1)
    cy = forget.sigmoid_() * cx + admit.sigmoid_() * cell.tanh_()
    return _as(cx, emit.sigmoid_() * cy.tanh(), cy, gates)


def lstm_cell_backward(
    grad_hy: Tensor | None, grad_cy: Tensor | None, cx: Tensor, cy: Tensor, workspace: Tensor, has_bias: bool
) -> Any:
    if grad_hy is None and grad_cy is None:
        return None, None, None
    admit, forget, cell, emit = wide(workspace).chunk(4, 1)
    squashed = wide(cy).tanh()
    by_hidden, by_cell = (
        torch.zeros_like(squashed) if each is None else wide(each) for each in (grad_hy, grad_cy)
    )
    by_cell = by_cell + by_hidden * emit * (1 - squashed**2)
    parts = [
        by_cell * cell * admit * (1 - admit),
        by_cell * cx * forget * (1 - forget),
        by_cell * admit * (1 - cell**2),
        by_hidden * squashed * emit * (1 - emit),
    ]
    gates = torch.cat(parts, 1)
    return _as(cx, gates, by_cell * forget, gates.sum(0) if has_bias else None)


def gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> Any:
    inputs = _biased(input_gates, input_bias).chunk(3, 1)
    hidden = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (inputs[0] + hidden[0]).sigmoid(), (inputs[1] + hidden[1]).sigmoid()
    new = (inputs[2] + reset * hidden[2]).tanh()
    return _as(hx, new + update * (hx - new), torch.cat([reset, update, new, wide(hx), hidden[2]], 1))


def gru_cell_backward(grad_hy: Tensor, workspace: Tensor, has_bias: bool) -> Any:
    reset, update, new, hx, hidden_new = wide(workspace).chunk(5, 1)
    by_new = grad_hy * (1 - update) * (1 - new**2)
    shared = [by_new * hidden_new * reset * (1 - reset), grad_hy * (hx - new) * update * (1 - update)]
    gates = [torch.cat([*shared, by_new], 1), torch.cat([*shared, by_new * reset], 1)]
    return _as(grad_hy, *gates, grad_hy * update, *(each.sum(0) if has_bias else None for each in gates))


BODIES: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell": lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": lstm_cell_backward,
    "_thnn_fused_gru_cell": gru_cell,
    "_thnn_fused_gru_cell_backward": gru_cell_backward,
}
