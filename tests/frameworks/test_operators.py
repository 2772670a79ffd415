"""PyTorch's operators on `cuda`, against the CPU device and against what a GPU refuses.

These hold for a build with PTX and for one whose operators run as CPU code.
"""

import threading

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def agrees(function, *inputs, **tolerances):
    """Compares results, and the gradients of the floating inputs."""
    outcomes = []
    for device in ["cuda", "cpu"]:
        own = [each.to(device, copy=True).requires_grad_(each.is_floating_point()) for each in inputs]
        result = function(*own)
        assert result.device.type == device
        weights = torch.linspace(-1, 2, result.numel()).reshape(result.shape).to(result)
        gradients = torch.autograd.grad(result, [each for each in own if each.requires_grad], weights)
        outcomes.append([each.cpu() for each in (result, *gradients)])
    assert_close(*outcomes, **tolerances)


def test_printing():
    assert str(torch.arange(3.0, device="cuda") / 2) == "tensor([0.0000, 0.5000, 1.0000], device='cuda:0')"


def test_views_share_memory():
    results = []
    for device in ["cuda", "cpu"]:
        whole = torch.arange(60.0, device=device).reshape(3, 4, 5)
        whole.transpose(0, 2)[1:, ::2].mul_(2)
        whole[1].diagonal().add_(whole[0, 0, :4])
        whole[:, [0, 3]] -= torch.tensor(1.5)
        results.append(whole.cpu())
    assert_close(*results)


def test_overlapping_operands_are_refused():
    values = torch.ones(8, device="cuda")
    with pytest.raises(RuntimeError, match="single memory location"):
        values[1:].add_(values[:-1])


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("size", [0, 2, 12, 50])
def test_out_is_resized(size):
    values = torch.randn(3, 4)
    out = torch.empty(size, device="cuda")
    assert torch.exp(values.cuda(), out=out) is out
    assert_close(out.cpu(), values.exp())
    top = torch.empty(size, device="cuda"), torch.empty(size, dtype=torch.long, device="cuda")
    torch.topk(values.cuda(), 2, out=top)
    assert_close([each.cpu() for each in top], list(values.topk(2)))


def test_conjugates_and_numbers():
    values = torch.randn(4, 4, dtype=torch.complex64)
    assert_close((values.cuda().conj() @ values.cuda().mH).cpu(), values.conj() @ values.mH)
    real = torch.rand(5)
    for function in [torch.xlogy, torch.remainder, torch.copysign, torch.floor_divide, torch.special.zeta]:
        assert_close(function(real.cuda() + 2, 2).cpu(), function(real + 2, 2))


def test_what_a_gpu_takes_from_another_device():
    values = torch.arange(3.0, device="cuda")
    assert torch.empty(2).fill_(values[2]).tolist() == [2, 2]
    assert (values[torch.tensor([2, 0])] * torch.tensor(3)).tolist() == [6, 0]
    assert [each.tolist() for each in torch._foreach_neg([values[1], torch.tensor(5)])] == [-1, -5]


def test_what_a_gpu_refuses():
    square = torch.ones(2, 2, device="cuda")
    for mixed in [
        lambda: square + square.cpu(),
        lambda: square @ square.cpu(),
        lambda: torch.cat([square, square.cpu()]),
    ]:
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        square.long() @ square.long()
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator"):
        square.normal_(generator=torch.Generator())


def test_seeds_and_states():
    def draw():
        return torch.cat([torch.randn(1000, device="cuda"), F.dropout(torch.ones(1000, device="cuda"), 0.25)])

    on_cpu = torch.get_rng_state()
    first = draw()
    state = torch.cuda.get_rng_state()
    second = draw()
    assert not torch.equal(first, second)
    assert torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert torch.equal(draw(), second)
    torch.manual_seed(0)
    assert torch.equal(draw(), first)
    assert abs(first[:1000].std() - 1) < 0.1 and abs(first[1000:].mean() - 1) < 0.1
    own = torch.Generator("cuda").manual_seed(0)
    assert torch.equal(torch.randn(1000, device="cuda", generator=own), first[:1000])


def test_checkpointing_repeats_dropout():
    values = torch.ones(100, device="cuda", requires_grad=True)
    result = torch.utils.checkpoint.checkpoint(lambda x: F.dropout(x * x), values, use_reentrant=False)
    result.sum().backward()
    assert torch.equal(values.grad, 2 * result)


def test_autocast_follows_the_rules_of_cuda():
    values = torch.randn(8, 8, device="cuda")
    with torch.autocast("cpu"):
        assert (values @ values).dtype == torch.float32
    with torch.autocast("cuda", torch.float16):
        product = values @ values
        assert (product.dtype, product.softmax(1).dtype) == (torch.float16, torch.float32)
    assert_close(product.float(), values @ values, atol=0.02, rtol=0.01)


def test_modes_see_each_operator_once():
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **(kwargs or {}))

    seen = []
    values = torch.ones(2, device="cuda")
    with torch.device("cuda"), Log():
        values.sin()
    assert seen == ["aten.sin.default"]


def test_threads():
    def work(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            sums[number] = sum(torch.full((100,), number, device="cuda").sum().item() for _ in range(50))

    sums = {}
    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sums == {number: 5000 * number for number in range(4)}


def test_a_stream_can_be_held_up():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**9)
    assert not side.query()
    side.synchronize()
    assert side.query()


def test_repeated_calls_with_large_results():
    values = torch.randn(200, 100)
    for _ in range(3):
        for function in [
            lambda x: x.T * 2,
            lambda x: x.long() * 2,
            lambda x: x.long() * 2.0,
            lambda x: x.sort()[1],
        ]:
            assert_close(function(values.cuda()).cpu(), function(values), check_stride=True)


def test_the_data_decide_a_shape_anew_each_time():
    values = torch.arange(50_000.0, device="cuda")
    assert [len(values[values < count]) for count in (30_000, 20_000, 40_000)] == [30_000, 20_000, 40_000]


def test_autograd_learns_of_writes_to_a_list():
    values = torch.ones(3, device="cuda", requires_grad=True)
    result = values.sin().sum()
    with torch.no_grad():
        torch._foreach_add_([values], 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_a_graph_runs_only_when_replayed():
    values, indices = torch.ones(6, device="cuda"), torch.zeros(3, dtype=torch.long, device="cuda")
    count = torch.zeros((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
        picked = (values * 2)[indices] + count
        halves = 8 // (indices + 1)
        noise = torch.rand(4, device="cuda")
    assert count.item() == 0
    values.copy_(torch.arange(6.0))
    indices.copy_(torch.tensor([3, 1, 0]))
    graph.replay()
    earlier = noise.clone()
    graph.replay()
    assert (picked.tolist(), halves.tolist()) == ([8, 4, 2], [2, 4, 8])
    assert not torch.equal(earlier, noise)


def test_a_graph_trains():
    def step(model, optimiser, batch):
        optimiser.zero_grad(set_to_none=False)
        loss = model(batch).square().mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    def make(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.GELU()).to(device)
        return (
            model,
            torch.optim.Adam(model.parameters(), 0.01, capturable=device == "cuda"),
            torch.randn(4, 8).to(device),
        )

    on_cpu, on_cuda = make("cpu"), make("cuda")
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(*on_cuda)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = step(*on_cuda)
    step(*on_cpu)
    for _ in range(3):
        graph.replay()
        assert_close(loss.cpu(), step(*on_cpu))


@pytest.mark.parametrize(
    "backend, dtype",
    [(SDPBackend.FLASH_ATTENTION, torch.float16), (SDPBackend.EFFICIENT_ATTENTION, torch.float32)],
    ids=["flash", "efficient"],
)
@pytest.mark.parametrize("form", ["plain", "causal", "special"])
def test_fused_attention(backend, dtype, form):
    def attend(query, key, value, bias=None):
        with sdpa_kernel(backend if query.is_cuda else SDPBackend.MATH):
            return F.scaled_dot_product_attention(
                query, key, value, bias, is_causal=form == "causal", scale=0.3, enable_gqa=is_grouped
            )

    is_grouped = form == "special" and dtype == torch.float16
    keys = (2, 2 if is_grouped else 4, 13 if form == "causal" else 24, 16)
    shapes = [(2, 4, 13, 16), keys, keys] + [(2, 4, 13, 24)] * (form == "special" and not is_grouped)
    tolerance = 1e-2 if dtype == torch.float16 else 1e-4
    agrees(attend, *(torch.randn(shape, dtype=dtype) for shape in shapes), atol=tolerance, rtol=tolerance)


def test_attention_drops_the_same_weights_in_both_passes():
    query, key = torch.randn(2, 1, 1, 16, 16, device="cuda")
    value = torch.eye(16, device="cuda")[None, None].requires_grad_()
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        weights = F.scaled_dot_product_attention(query, key, value, dropout_p=0.5)
    weights.backward(torch.eye(16, device="cuda")[None, None])
    assert 0.3 < (weights == 0).float().mean() < 0.7
    assert_close(value.grad.mT, weights, atol=1e-4, rtol=1e-4)


def test_attention_of_packed_sequences_in_a_window():
    def attend(query, key, value):
        if query.is_cuda:
            starts = torch.tensor([0, 5, 14], dtype=torch.int32, device="cuda")
            window = {"window_size_left": 2, "window_size_right": 1}
            forward = torch.ops.aten._flash_attention_forward
            return forward(query, key, value, starts, starts, 9, 9, 0.0, False, False, **window)[0]
        is_seen = torch.block_diag(torch.ones(5, 5), torch.ones(9, 9)).triu(-2).tril(1).bool()
        by_head = [each.transpose(0, 1).float() for each in (query, key, value)]
        return F.scaled_dot_product_attention(*by_head, is_seen).transpose(0, 1).half()

    agrees(attend, *torch.randn(3, 14, 2, 16).half(), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_cells(kind):
    layer = kind(5, 7, num_layers=2)
    names = [name for name, _ in layer.named_parameters()]

    def run(sequence, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights)), sequence)[0]

    agrees(run, torch.randn(4, 3, 5), *(each.detach() for each in layer.parameters()), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_layer_norm_of_short_floats_sums_in_single_precision(dtype):
    inputs = [torch.randn(shape).to(dtype) for shape in [(2000, 16), (2000, 16), 16, 16]]
    outcomes = []
    for place in [("cuda", dtype), ("cpu", torch.float32)]:
        weights, x, *parameters = [each.to(*place).requires_grad_() for each in inputs]
        output, *statistics = torch.native_layer_norm(x, [16], *parameters, 1e-5)
        gradients = torch.autograd.grad(output, parameters, weights)
        outcomes.append([each.cpu() for each in statistics] + [each.to("cpu", dtype) for each in gradients])
    assert_close(*outcomes)


def test_the_gradient_of_an_embedding_sums_in_single_precision():
    table = torch.zeros(2, 3, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    F.embedding(torch.ones(1024, dtype=torch.long, device="cuda"), table).sum().backward()
    assert table.grad.tolist() == [[0] * 3, [1024] * 3]


def test_rms_norm():
    agrees(lambda x, weight: F.rms_norm(x, (4, 8), weight), torch.randn(3, 4, 8), torch.randn(4, 8))


def test_the_steps_of_synchronised_batch_norm():
    values, weight, bias, by_output = (
        torch.randn(6, 3, 5),
        torch.randn(3),
        torch.randn(3),
        torch.randn(6, 3, 5),
    )
    running = [torch.zeros(3), torch.ones(3)]
    own = [each.cuda() for each in running]
    inputs = [each.clone().requires_grad_() for each in (values, weight, bias)]
    expected = F.batch_norm(inputs[0], *running, *inputs[1:], training=True)
    expected.backward(by_output)

    values, weight, bias, by_output = (each.cuda() for each in (values, weight, bias, by_output))
    means, invstds = map(
        torch.stack, zip(*(torch.batch_norm_stats(part, 1e-5) for part in values.split([2, 4])))
    )
    counts = torch.tensor([10.0, 20.0], device="cuda")
    stats = torch.batch_norm_gather_stats_with_counts(values, means, invstds, *own, 0.1, 1e-5, counts)
    *sums, by_weight, by_bias = torch.batch_norm_backward_reduce(
        by_output, values, *stats, weight, True, True, True
    )
    by_values = torch.batch_norm_backward_elemt(by_output, values, *stats, weight, *sums, counts.int())
    actual = [torch.batch_norm_elemt(values, weight, bias, *stats, 1e-5), *own, by_values, by_weight, by_bias]
    assert_close([each.cpu() for each in actual], [expected, *running, *(each.grad for each in inputs)])


def test_scaled_products():
    left, right = torch.randn(16, 32).to(torch.float8_e4m3fn), torch.randn(48, 32).to(torch.float8_e4m3fn)
    scales = torch.tensor(0.5, device="cuda"), torch.tensor(3.0, device="cuda")
    result = torch._scaled_mm(left.cuda(), right.cuda().T, *scales, out_dtype=torch.float32)
    assert_close(result.cpu(), left.float() @ right.float().T * 1.5, atol=1e-3, rtol=1e-3)
    with pytest.raises(RuntimeError, match="(?i)col(umn)?.major"):
        torch._scaled_mm(left.cuda(), right.cuda().T.contiguous(), *scales, out_dtype=torch.float32)
    halves = torch.randn(2, 8, 8).half()
    assert_close(torch.mm(*halves.cuda(), out_dtype=torch.float32).cpu(), torch.mm(*halves.float()))


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
@pytest.mark.parametrize("form", ["fused", "foreach"])
def test_optimisers_with_a_gradient_scaler(kind, form):
    start = torch.randn(5, 3)
    results = []
    for device in ["cuda", "cpu"]:
        weights = [each.to(device, copy=True).requires_grad_() for each in start]
        optimiser = kind(weights, lr=0.1, **{form: device == "cuda"})
        scaler = torch.amp.GradScaler(device)
        for poison in [1, float("inf"), 1]:
            optimiser.zero_grad()
            scaler.scale(sum(each.square().sum() for each in weights) * poison).backward()
            scaler.step(optimiser)
            scaler.update()
        results.append(torch.stack(weights).cpu())
    assert_close(*results)


def test_sparse_gradients():
    results = []
    for device in ["cuda", "cpu"]:
        torch.manual_seed(0)
        table = torch.nn.Embedding(10, 3, sparse=True).to(device)
        table(torch.tensor([1, 7, 1], device=device)).square().sum().backward()
        torch.optim.SparseAdam(table.parameters(), 0.1).step()
        results.append(
            torch.sparse.mm(table.weight.grad.to_dense().to_sparse(), table.weight.detach().T).cpu()
        )
    assert_close(*results)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_the_fast_path_of_an_encoder():
    encoder = torch.nn.TransformerEncoder(
        torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2
    ).eval()
    values, is_padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.no_grad():
        expected = encoder(values, src_key_padding_mask=is_padding)
        actual = encoder.cuda()(values.cuda(), src_key_padding_mask=is_padding.cuda())
    assert_close(actual.cpu(), expected, atol=1e-4, rtol=1e-4)
