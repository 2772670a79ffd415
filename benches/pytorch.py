"""Times training steps of PyTorch on `cuda` against its CPU device. It runs in PyTorch's environment, on ptxrun."""

import copy
import sys
import time
from collections.abc import Callable
from typing import Any

import models  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]

CASES: dict[str, Callable[[], tuple[Any, int]]] = {
    "GPT, width 256": lambda: (models.GPT(4, 256, context=128), 8),
    "GPT, width 64": lambda: (models.GPT(2, 64), 4),
    "GPT, width 768": lambda: (models.GPT(2, 768, heads=12, context=256), 2),
    "ResNet-18": lambda: (models.ResNet18(), 8),
    "LSTM, width 256": lambda: (models.LSTM(2, 256, context=32), 16),
}


def trainer(model: Any, batch: Any, device: str) -> Callable[[], float]:
    model = copy.deepcopy(model).to(device)
    batch = [each.to(device) for each in batch]
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)

    def step() -> float:
        optimiser.zero_grad()
        loss = models.loss_of(model, *batch)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return step


def timed(step: Callable[[], float]) -> float:
    start = time.perf_counter()
    step()
    return 1000 * (time.perf_counter() - start)


def main(rounds: int) -> None:
    print(f"{'step, ms':<18}{'cuda':>12}{'cpu':>12}{'ratio':>12}")
    for name, make in CASES.items():
        torch.manual_seed(0)
        model, size = make()
        batch = model.batch(size)
        steps = [trainer(model, batch, device) for device in ("cuda", "cpu")]
        for _ in range(2):
            torch.testing.assert_close(*(step() for step in steps), rtol=1e-2, atol=0)
        times = [[timed(step) for step in steps] for _ in range(rounds)]
        ours, theirs = (min(turn[side] for turn in times) for side in (0, 1))
        print(f"{name:<18}{ours:12.2f}{theirs:12.2f}{ours / theirs:12.2f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
