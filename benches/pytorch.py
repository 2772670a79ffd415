"""Times PyTorch on `cuda` against its CPU device: `pytorch.py MODE ROUNDS [NAME...]`.

It runs in PyTorch's environment, on ptxrun, and prints rows of milliseconds for programs.py.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import models  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from operators import OPERATORS

DEVICES = ["cuda", "cpu"]
# A turn repeats its work for this long. The turns before the timed ones let the JIT specialise.
TURN_SECONDS, HEAT_SECONDS = 0.02, 1.0

MODELS: dict[str, Callable[[], tuple[Any, int]]] = {
    "gpt_256": lambda: (models.GPT(4, 256, context=128), 8),
    "gpt_64": lambda: (models.GPT(2, 64), 4),
    "gpt_768": lambda: (models.GPT(2, 768, heads=12, context=256), 2),
    "resnet_18": lambda: (models.ResNet18(), 8),
    "lstm_256": lambda: (models.LSTM(2, 256, context=32), 16),
}


def trainer(name: str, device: str) -> Callable[[], Any]:
    torch.manual_seed(0)
    model, size = MODELS[name]()
    batch = [each.to(device) for each in model.batch(size)]
    optimiser = torch.optim.AdamW(model.to(device).parameters(), 1e-4)

    def step() -> Any:
        optimiser.zero_grad()
        loss = models.loss_of(model, *batch)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def operator(name: str, device: str) -> Callable[[], Any]:
    torch.manual_seed(0)
    it = OPERATORS[name]
    return partial(it.function, *(torch.randn(shape).to(it.kind).to(device) for shape in it.shapes))


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The mean in milliseconds, and the last result."""
    start = time.perf_counter()
    for _ in range(repeats):
        result = work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / repeats, result


def check(name: str, ours: Any, theirs: Any, tolerance: float) -> None:
    # Indices must be equal.
    bound = tolerance * theirs.abs().max().item() if theirs.is_floating_point() else 0
    torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=bound, msg=lambda text: f"{name}: {text}")


def race(name: str, sides: list[Callable[[], Any]], tolerance: float, rounds: int) -> list[float]:
    """The best time on each device, and the first time on `cuda`."""
    (first, ours), (_, theirs) = map(timed, sides)
    check(name, ours, theirs, tolerance)
    (second, ours), (usual, theirs) = map(timed, sides)
    check(name, ours, theirs, tolerance)
    timed(sides[0], 1 + min(int(1000 * HEAT_SECONDS / second), 10_000))
    repeats = 1 + int(1000 * TURN_SECONDS / max(second, usual))
    turns = [[timed(side, repeats)[0] for side in sides] for _ in range(rounds)]
    return [*map(min, zip(*turns, strict=True)), first]


def first_steps(name: str) -> list[float]:
    # The CPU goes first, so that what Python imports in a first step is not counted.
    expected = trainer(name, "cpu")()
    step = trainer(name, "cuda")
    first, loss = timed(step)
    check(name, loss, expected, 1e-2)
    return [first, timed(step)[0]]


def main(mode: str, rounds: str, *names: str) -> None:
    usual = {"operators": list(OPERATORS), "pytorch": list(MODELS), "first_step": ["gpt_64"]}
    for name in names or usual[mode]:
        if mode == "first_step":
            times = first_steps(name)
        else:
            make, tolerance = (trainer, 1e-2) if mode == "pytorch" else (operator, OPERATORS[name].tolerance)
            times = race(name, [make(name, device) for device in DEVICES], tolerance, int(rounds))
        print(name, *times, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
