"""The layer norm, the fused RMS norm, and the steps of `SyncBatchNorm`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .widening import store, wide


def rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float | None) -> Any:
    values = wide(input)
    mean_square = values.square().mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    rstd = (mean_square + (torch.finfo(values.dtype).eps if eps is None else eps)).rsqrt()
    output = values * rstd if weight is None else values * rstd * weight
    return output.to(input.dtype).contiguous(), rstd


def rms_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    rstd: Tensor,
    weight: Tensor | None,
    output_mask: list[bool],
) -> Any:
    normal = input * rstd
    by_normal = wide(grad_out) if weight is None else wide(grad_out) * weight
    along = (by_normal * normal).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    by_input = ((by_normal - normal * along) * rstd).to(input.dtype).contiguous() if output_mask[0] else None
    if weight is None or not output_mask[1]:
        return by_input, None
    return by_input, (grad_out * normal).sum_to_size(weight.shape).to(weight.dtype)


def _widened_with(input: Tensor, *others: Tensor | None) -> list[Any]:
    """Another type than the input's is left for the operator to judge."""
    return [wide(each) if each is not None and each.dtype == input.dtype else each for each in others]


def layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    """For short floats, CUDA keeps the statistics in single precision, and the CPU does not."""
    weight, bias = _widened_with(input, weight, bias)
    output, mean, rstd = torch.native_layer_norm(wide(input), normalized_shape, weight, bias, eps)
    return output.to(input.dtype), mean, rstd


def layer_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: list[bool],
) -> Any:
    """The CPU would round the parameters' gradients to a short float after each row."""
    grad_out, *rest = _widened_with(input, grad_out, mean, rstd, weight, bias)
    gradients = torch.ops.aten.native_layer_norm_backward(
        grad_out, wide(input), normalized_shape, *rest, output_mask
    )
    return tuple(
        each if each is None or like is None else each.to(like.dtype)
        for each, like in zip(gradients, [input, weight, bias])
    )


def _all_but_channels(input: Tensor) -> list[int]:
    return [0, *range(2, input.dim())]


def _by_channel(values: Tensor, input: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (input.dim() - 2))


def stats(input: Tensor, eps: float) -> Any:
    variance, mean = torch.var_mean(wide(input), _all_but_channels(input), correction=0)
    return mean, (variance + eps).rsqrt()


def gather_stats_with_counts(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> Any:
    total = wide(counts).sum()
    shares = (counts / total).unsqueeze(1)
    common = (shares * mean).sum(0)
    # A rank with no samples has an `invstd` of 0.
    variance = torch.where(shares > 0, shares * (invstd**-2 - eps + (mean - common) ** 2), 0).sum(0)
    for running, latest in [(running_mean, common), (running_var, variance * total / (total - 1))]:
        if running is not None:
            running.copy_((1 - momentum) * wide(running) + momentum * latest)
    return common, (variance + eps).rsqrt()


def gather_stats(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    count: int,
) -> Any:
    counts = mean.new_full([len(mean)], count)
    return gather_stats_with_counts(input, mean, invstd, running_mean, running_var, momentum, eps, counts)


def normalise(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
    out: Tensor | None = None,
) -> Tensor:
    output = (input - _by_channel(mean, input)) * _by_channel(
        invstd if weight is None else invstd * weight, input
    )
    if bias is not None:
        output += _by_channel(bias, input)
    return store(output.to(input.dtype), out)


def backward_reduce(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    input_g: bool,
    weight_g: bool,
    bias_g: bool,
) -> Any:
    plain = wide(grad_out).sum(_all_but_channels(input))
    centred = (grad_out * (input - _by_channel(mean, input))).sum(_all_but_channels(input))
    dtype = (mean if weight is None else weight).dtype
    results = [plain, centred, (centred * invstd).to(dtype), plain.to(dtype, copy=True)]
    return tuple(
        each if wanted else None for each, wanted in zip(results, [input_g, input_g, weight_g, bias_g])
    )


def backward_elementwise(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    total = count.sum()
    along = (input - _by_channel(mean, input)) * _by_channel(invstd**2 * sum_dy_xmu / total, input)
    scale = _by_channel(invstd if weight is None else invstd * weight, input)
    return ((grad_out - _by_channel(sum_dy / total, input) - along) * scale).to(input.dtype)


BODIES: dict[str, Callable[..., Any]] = {
    "native_layer_norm": layer_norm,
    "native_layer_norm_backward": layer_norm_backward,
    "_fused_rms_norm": rms_norm,
    "_fused_rms_norm_backward": rms_norm_backward,
    "batch_norm_stats": stats,
    "batch_norm_gather_stats": gather_stats,
    "batch_norm_gather_stats_with_counts": gather_stats_with_counts,
    "batch_norm_elemt": normalise,
    "batch_norm_elemt.out": normalise,
    "batch_norm_backward_reduce": backward_reduce,
    "batch_norm_backward_elemt": backward_elementwise,
}
