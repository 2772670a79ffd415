"""Bugs that a GPU hides, for `ptxrun check -- pytest`. With PLANTED=0, each test is its corrected twin."""

import os

import torch
import triton
import triton.language as tl
from extension import build

BUG = os.environ["PLANTED"] == "1"


@triton.jit
def double(source, target, count, BLOCK: tl.constexpr, MASKS: tl.constexpr = True):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_inside = at < count
    if MASKS:
        values = tl.load(source + at, is_inside)
    else:
        values = tl.load(source + at)  # reported: out-of-bounds
    tl.store(target + at, 2 * values, is_inside)


@triton.jit
def accumulate(target, BLOCK: tl.constexpr):
    at = target + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 1)  # reported: uninitialised


@triton.jit
def clear(target, BLOCK: tl.constexpr):
    tl.store(target + tl.arange(0, BLOCK), 0)  # reported: race


def test_a_missing_mask():
    # In PyTorch's allocator, the next tensor starts where these 512 bytes end.
    values, result = torch.ones(128, device="cuda"), torch.empty(128, device="cuda")
    double[(1,)](values, result, 128, 256, not BUG)
    assert result.sum().item() == 256


def test_a_race_in_an_extension():
    assert build().reversed_sines(torch.zeros(64, device="cuda"), not BUG).shape == (64,)


def test_an_operator_writes_only_its_view():
    sums = torch.empty(2, 4, 4, 2, device="cuda")
    sums[:, ::2, 1:].fill_(1)
    sums[:, 1::2].zero_()
    sums[:, :, 0, int(BUG) :] = 1
    accumulate[(1,)](sums, 64)
    assert sums[1, 1, 1, 1].item() == 1


def test_an_operator_in_another_stream():
    side = torch.cuda.Stream()
    values = torch.ones(64, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        clear[(1,)](values, 64)
    # Neither this operator nor the free of its result orders the streams.
    torch.ones(8, device="cuda")
    if not BUG:
        torch.cuda.current_stream().wait_stream(side)
    assert (values + 1).shape == (64,)
    torch.cuda.synchronize()


def test_a_graph():
    values = torch.ones(100, device="cuda")
    result = torch.empty_like(values)
    double[(1,)](values, result, 100, 128)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = torch.empty_like(values)
        double[(1,)](values + 1, result, 100, 128)
    graph.replay()
    assert result.sum().item() == 400
