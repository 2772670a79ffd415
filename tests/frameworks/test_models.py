"""Models train and generate on `cuda` as they do on the CPU."""

import functools
from typing import NamedTuple

import pytest
import torch
from models import GPT, LSTM, ResNet18, loss_of
from torch._dynamo.utils import counters
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

STEPS = 3
MODELS = {
    "gpt": (lambda: GPT(2, 64), functools.partial(torch.optim.AdamW, lr=3e-3)),
    "resnet18": (lambda: ResNet18(16), functools.partial(torch.optim.SGD, lr=1e-2, momentum=0.9)),
    "lstm": (lambda: LSTM(2, 32, context=4), functools.partial(torch.optim.SGD, lr=2.0, momentum=0.9)),
}
# The error that a parameter's gradient may have, relative to its norm, in f32 and under autocast. A rounding
# that moves a ReLU across 0 changes a whole term: the CPU's own autocast is off by 0.26 in the ResNet.
GRADIENT_TOLERANCES = {"gpt": (1e-4, 0.02), "resnet18": (0.01, 0.4), "lstm": (1e-4, 0.02)}
# The same for each loss, relative to how far the losses fall.
LOSS_TOLERANCES = (1e-3, 0.03)


class Training(NamedTuple):
    losses: list
    first_gradients: dict


def train(name, device, autocast=False, compiles=False):
    make_model, make_optimiser = MODELS[name]
    torch.manual_seed(0)
    model = make_model()
    batch = [tensor.to(device) for tensor in model.batch(8)]
    optimiser = make_optimiser(model.to(device).parameters())
    forward = torch.compile(loss_of) if compiles else loss_of
    losses = []
    for step in range(STEPS):
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = forward(model, *batch)
        loss.backward()
        if step == 0:
            gradients = {key: it.grad.to("cpu", copy=True) for key, it in model.named_parameters()}
        optimiser.step()
        losses.append(loss.item())
    return Training(losses, gradients)


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("autocast", [False, True], ids=["f32", "bf16"])
@pytest.mark.parametrize("name", MODELS)
def test_trains_to_the_losses_of_the_cpu(name, autocast, compiles):
    torch.compiler.reset()
    counters.clear()
    # Dynamo otherwise leaves a recurrent layer, and all around it, uncompiled.
    with torch._dynamo.config.patch(allow_rnn=True):
        expected, found = train(name, "cpu"), train(name, "cuda", autocast, compiles)
    assert bool(counters["stats"]["unique_graphs"]) == compiles
    fall = expected.losses[0] - expected.losses[-1]
    assert found.losses == pytest.approx(expected.losses, abs=LOSS_TOLERANCES[autocast] * fall)
    for key, gradient in expected.first_gradients.items():
        error = (found.first_gradients[key] - gradient).norm() / gradient.norm()
        assert error < GRADIENT_TOLERANCES[name][autocast], key


def test_generates_the_tokens_of_the_cpu():
    import transformers

    name = "distilbert/distilgpt2"
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A kernel is a", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    expected, found = (
        model.to(device).generate(**prompt.to(device), do_sample=False, max_new_tokens=20).tolist()
        for device in ("cpu", "cuda")
    )
    assert len(expected[0]) == prompt.input_ids.numel() + 20
    assert found == expected


def operators_that_cudnn_has(x, targets):
    """Takes a batch of 2 with 8 channels of 8 by 8."""
    grid = functional.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=True)
    recurrence = torch.nn.GRU(8, 8).to(x.device)
    return [
        functional.conv2d(x, x[:, :, :3, :3]),
        functional.conv_transpose2d(x, x.transpose(0, 1)),
        functional.batch_norm(x, None, None, x[0, 0, 0], x[0, 0, 1], training=True),
        functional.grid_sample(x, grid, align_corners=True),
        functional.ctc_loss(x[:, 0].transpose(0, 1).log_softmax(2), targets, [8, 8], [2, 2]),
        recurrence(x[0])[0],
    ]


def test_takes_its_own_path_when_the_program_asks_for_cudnn():
    x, targets = torch.randn(2, 8, 8, 8), torch.tensor([1, 2, 3, 4], dtype=torch.int32)
    results = {}
    torch.backends.cudnn.enabled = True
    backends = [SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]
    with torch.backends.cudnn.flags(enabled=True, benchmark=True), sdpa_kernel(backends, set_priority=True):
        for device in ("cpu", "cuda"):
            torch.manual_seed(0)
            short = x.to(device, torch.bfloat16)
            attention = functional.scaled_dot_product_attention(short, short, short)
            results[device] = [attention, *operators_that_cudnn_has(x.to(device), targets)]
    torch.testing.assert_close(results["cuda"][0].cpu(), results["cpu"][0])
    torch.testing.assert_close(
        results["cuda"][1:], results["cpu"][1:], rtol=1e-4, atol=1e-4, check_device=False
    )
