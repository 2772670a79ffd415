"""The user's own kernels beside PyTorch's operators: Triton, a C++ extension and `torch.compile`."""

import pytest
import torch
import triton
import triton.language as tl
from extension import build
from torch.testing import assert_close


@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, at < count), at < count)


def doubled(values):
    result = torch.empty_like(values)
    double[(triton.cdiv(len(values), 256),)](values, result, len(values), 256)
    return result


def test_kernels_and_operators_keep_the_order_of_their_streams():
    values = torch.ones(1 << 20, device="cuda")
    side = torch.cuda.Stream()
    for _ in range(5):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            twice = doubled(values)
        torch.cuda.current_stream().wait_stream(side)
        values = doubled(twice + 1) - 1
    assert values.unique().tolist() == [(4**6 - 1) / 3]


@triton.jit
def wait_and_fill(flag, target):
    while tl.load(flag, volatile=True) == 0:
        pass
    tl.store(target, 5)


def test_operators_behind_a_kernel_that_waits_for_the_host():
    flag, value = torch.zeros(1, dtype=torch.int32, pin_memory=True), torch.zeros(1, device="cuda")
    # A GPU cannot load a kernel while another runs.
    (value + 1) * torch.rand(1, device="cuda")
    torch.manual_seed(1)
    wait_and_fill[(1,)](flag, value)
    result = (value + 1) * torch.rand(1, device="cuda")
    torch.manual_seed(1)
    flag[0] = 1
    assert result.item() == (6 * torch.rand(1, device="cuda")).item()


def test_a_graph_holds_both():
    values = torch.ones(1000, device="cuda")
    doubled(values)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.copy_(doubled(values.sqrt().square() + 1))
    for _ in range(3):
        graph.replay()
    assert_close(values.cpu(), torch.full([1000], 22.0))


def test_an_extension_calls_operators_and_launches_a_kernel():
    values = torch.arange(64.0)
    assert_close(build().reversed_sines(values.cuda(), True).cpu(), values.sin().flip(0))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_graphs_around_a_break(mode):
    def function(values, weight):
        hidden = (values @ weight).relu() + 1
        torch._dynamo.graph_break()
        return hidden.sort().values.sum(0)

    compiled = torch.compile(function, mode=mode)
    for _ in range(4):
        inputs = torch.randn(2, 16, 16)
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(compiled(*inputs.cuda()).cpu(), function(*inputs), atol=1e-4, rtol=1e-4)


def test_a_compiled_convolution_with_channels_last():
    def function(images, filters):
        return torch.nn.functional.conv2d(images, filters).relu().sum()

    inputs = [
        torch.randn(shape).to(memory_format=torch.channels_last) for shape in [(2, 4, 8, 8), (4, 4, 3, 3)]
    ]
    own = [each.cuda().requires_grad_() for each in inputs]
    torch.compile(function)(*own).backward()
    expected = torch.func.grad(function, (0, 1))(*inputs)
    assert_close([each.grad.cpu() for each in own], list(expected), atol=1e-4, rtol=1e-4)
