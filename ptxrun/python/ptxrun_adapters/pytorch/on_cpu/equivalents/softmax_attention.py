"""Attention and its gradients, for tensors of batch, position, head and feature."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..seeds import seeded

aten = torch.ops.aten


@dataclass
class Attention:
    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    scale: float | None
    # Query i sees the keys from i + first to i + last. None is no limit.
    first: int | None
    last: int | None
    dropout: float
    seed: int

    def __post_init__(self) -> None:
        if self.scale is None:
            self.scale = 1 / math.sqrt(self.query.size(-1))
        self.group = self.query.size(2) // self.key.size(2)
        self.query = _by_head(self.query)
        self.key, self.value = (_by_head(each) for each in (self.key, self.value))
        if self.group > 1:
            self.key, self.value = (each.repeat_interleave(self.group, 1) for each in (self.key, self.value))
        # The CPU's fused kernel needs no room for all the scores, and is faster.
        self.is_fused = (
            self.bias is None
            and (self.first, self.last) in [(None, None), (None, 0)]
            and not self.dropout
            and self.query.size(-1) == self.value.size(-1)
            and min(self.query.numel(), self.key.numel()) > 0
        )

    def forward(self) -> tuple[Tensor, Tensor]:
        """Returns the output, and by batch, head and position the logarithm of each softmax's divisor."""
        if self.is_fused:
            output, logsumexp = aten._scaled_dot_product_flash_attention_for_cpu(
                self.query, self.key, self.value, 0.0, self.last == 0, scale=self.scale
            )
        else:
            scores = self.scores()
            # A query that sees no key gets zeros.
            logsumexp = scores.logsumexp(-1).nan_to_num_(math.nan, math.inf, 0.0)
            output = self.dropped((scores - logsumexp.unsqueeze(-1)).exp()) @ self.value
        return output.transpose(1, 2), logsumexp

    def backward(
        self, by_output: Tensor, output: Tensor, logsumexp: Tensor
    ) -> tuple[list[Tensor], Tensor | None]:
        """Returns the gradients of query, key and value, and that of the bias."""
        by_output, output = _by_head(by_output), _by_head(output)
        by_scores = None
        if self.is_fused:
            by_query, by_key, by_value = aten._scaled_dot_product_flash_attention_for_cpu_backward(
                by_output,
                self.query,
                self.key,
                self.value,
                output,
                logsumexp,
                0.0,
                self.last == 0,
                scale=self.scale,
            )
        else:
            weights = (self.scores() - logsumexp.unsqueeze(-1)).exp()
            by_value = self.dropped(weights).mT @ by_output
            by_scores = weights * (
                self.dropped(by_output @ self.value.mT) - (by_output * output).sum(-1, True)
            )
            by_query, by_key = by_scores @ self.key * self.scale, by_scores.mT @ self.query * self.scale
        if self.group > 1:
            by_key, by_value = (each.unflatten(1, (-1, self.group)).sum(2) for each in (by_key, by_value))
        return [each.transpose(1, 2) for each in (by_query, by_key, by_value)], by_scores

    def scores(self) -> Tensor:
        scores = self.query @ self.key.mT * self.scale
        if self.bias is not None:
            scores += self.bias
        is_seen = torch.ones(scores.shape[-2:], dtype=torch.bool)
        is_seen = is_seen if self.first is None else is_seen.triu(self.first)
        is_seen = is_seen if self.last is None else is_seen.tril(self.last)
        return scores.masked_fill_(~is_seen, -math.inf)

    def dropped(self, weights: Tensor) -> Tensor:
        if not self.dropout:
            return weights
        is_kept = torch.rand(weights.shape, dtype=torch.float32, generator=seeded(self.seed)) >= self.dropout
        return torch.where(is_kept, weights / (1 - self.dropout), 0)


def _by_head(tensor: Tensor) -> Tensor:
    tensor = tensor.transpose(1, 2).float()
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()
