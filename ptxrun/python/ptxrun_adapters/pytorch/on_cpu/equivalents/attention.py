"""The operators beneath flash and memory-efficient attention. PyTorch still chooses between them as on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..seeds import Draw
from .softmax_attention import Attention

TOP_LEFT, BOTTOM_RIGHT = 1, 2
# Efficient attention pads its `logsumexp` to a multiple of this.
ALIGNMENT = 32


def _sequences(
    inputs: list[Tensor], starts: list[Tensor | None], band: Callable[[int], Any], seed: int, *options: Any
) -> Iterator[tuple[Attention, slice, slice]]:
    """Yields the whole batch, or each of the sequences that are packed into one, with its queries and keys.

    `band` gets the number of keys less that of queries.
    """
    query, key, value = inputs
    bias, scale, dropout = options
    ends = [[0, tensor.size(1)] if each is None else each.tolist() for each, tensor in zip(starts, inputs)]
    for number, (rows, columns) in enumerate(zip(*(map(slice, each, each[1:]) for each in ends))):
        first, last = band((columns.stop - columns.start) - (rows.stop - rows.start))
        parts = query[:, rows], key[:, columns], value[:, columns]
        yield Attention(*parts, bias, scale, first, last, dropout, seed + number), rows, columns


def _flash_band(is_causal: bool, left: int | None, right: int | None) -> Callable[[int], Any]:
    right = 0 if is_causal else right
    return lambda surplus: (
        None if left is None or left < 0 else surplus - left,
        None if right is None or right < 0 else surplus + right,
    )


def _efficient_band(mask_type: int) -> Callable[[int], Any]:
    return lambda surplus: (None, {TOP_LEFT: 0, BOTTOM_RIGHT: surplus}.get(mask_type))


def _batched(is_packed: bool, *tensors: Tensor) -> list[Tensor]:
    return [each.unsqueeze(0) if is_packed else each for each in tensors]


def _joined(parts: list[tuple[slice, Tensor]], empty: Tensor) -> Tensor:
    """Returns the parts of the sequences, each at its positions, in the layout and the type of `empty`."""
    if len(parts) == 1 and (parts[0][1].shape, parts[0][1].stride()) == (empty.shape, empty.stride()):
        return parts[0][1].to(empty.dtype)
    (batch,) = _batched(empty.dim() == 3, empty.zero_())
    for positions, part in parts:
        batch[:, positions] = part
    return empty


def _gradients(results: list[tuple[list[Tensor], slice, slice]], inputs: list[Tensor]) -> list[Tensor]:
    return [
        _joined(
            [(columns if number else rows, parts[number]) for parts, rows, columns in results],
            torch.empty_like(each),
        )
        for number, each in enumerate(inputs)
    ]


def flash_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    scale: float | None,
    window_size_left: int | None,
    window_size_right: int | None,
    draw: Draw,
) -> Any:
    if return_debug_mask:
        raise NotImplementedError("ptxrun: flash attention with `return_debug_mask` is not implemented")
    if query.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    is_packed = cum_seq_q is not None
    seed = draw() if dropout_p else 0
    inputs = _batched(is_packed, query, key, value)
    batch, positions, heads, _ = inputs[0].shape
    logsumexp = torch.zeros(batch, heads, positions, dtype=torch.float32)
    band = _flash_band(is_causal, window_size_left, window_size_right)
    parts = []
    for attention, rows, _ in _sequences(inputs, [cum_seq_q, cum_seq_k], band, seed, None, scale, dropout_p):
        part, logsumexp[..., rows] = attention.forward()
        parts.append((rows, part))
    output = _joined(parts, torch.empty_like(query))
    state = torch.tensor([seed, 0], dtype=torch.uint64)
    return output, logsumexp[0] if is_packed else logsumexp, state, state[1], query.new_empty(0)


def flash_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    rng_state: Tensor,
    unused: Tensor,
    scale: float | None,
    window_size_left: int | None,
    window_size_right: int | None,
) -> Any:
    is_packed = query.dim() == 3
    starts = [cum_seq_q, cum_seq_k] if is_packed else [None, None]
    grad_out, out, logsumexp, *inputs = _batched(is_packed, grad_out, out, logsumexp, query, key, value)
    seed = rng_state.tolist()[0] if dropout_p else 0
    band = _flash_band(is_causal, window_size_left, window_size_right)
    results = [
        (attention.backward(grad_out[:, rows], out[:, rows], logsumexp[..., rows])[0], rows, columns)
        for attention, rows, columns in _sequences(inputs, starts, band, seed, None, scale, dropout_p)
    ]
    return tuple(_gradients(results, [query, key, value]))


def efficient_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    max_seqlen_q: int | None,
    max_seqlen_k: int | None,
    dropout_p: float,
    custom_mask_type: int,
    compute_log_sumexp: bool,
    scale: float | None,
    draw: Draw,
) -> Any:
    batch, positions, heads, _ = query.shape
    if cu_seqlens_q is not None:
        batch, positions = len(cu_seqlens_q) - 1, max_seqlen_q
    seed = draw() if dropout_p else 0
    parts = []
    logsumexp = torch.zeros(batch, heads, -(-positions // ALIGNMENT) * ALIGNMENT, dtype=torch.float32)
    starts, band = [cu_seqlens_q, cu_seqlens_k], _efficient_band(custom_mask_type)
    sequences = _sequences([query, key, value], starts, band, seed, bias, scale, dropout_p)
    for (attention, rows, _), own in zip(sequences, logsumexp.split(len(query))):
        part, own[..., : rows.stop - rows.start] = attention.forward()
        parts.append((rows, part))
    output = _joined(parts, query.new_empty(*query.shape[:3], value.size(-1)))
    logsumexp = logsumexp if compute_log_sumexp else logsumexp[..., :0]
    keys = key.size(1) if cu_seqlens_k is None else max_seqlen_k or 0
    return output, logsumexp, torch.tensor(seed), torch.tensor(0), positions, keys


def efficient_backward(
    grad_out_: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    out: Tensor,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    logsumexp: Tensor,
    dropout_p: float,
    philox_seed: Tensor,
    philox_offset: Tensor,
    custom_mask_type: int,
    bias_requires_grad: bool,
    scale: float | None,
) -> Any:
    seed = int(philox_seed) if dropout_p else 0
    starts, band = [cu_seqlens_q, cu_seqlens_k], _efficient_band(custom_mask_type)
    sequences = _sequences([query, key, value], starts, band, seed, bias, scale, dropout_p)
    results, by_bias = [], None
    for (attention, rows, columns), own in zip(sequences, logsumexp.split(len(query))):
        parts, by_bias = attention.backward(
            grad_out_[:, rows], out[:, rows], own[..., : rows.stop - rows.start]
        )
        results.append((parts, rows, columns))
    gradients = _gradients(results, [query, key, value])
    return *gradients, by_bias.to(query.dtype) if bias_requires_grad and by_bias is not None else None


BODIES: dict[str, Callable[..., Any]] = {
    "_flash_attention_forward": flash_forward,
    "_flash_attention_backward": flash_backward,
    "_efficient_attention_forward": efficient_forward,
    "_efficient_attention_backward": efficient_backward,
}
