"""Random numbers that follow a CUDA generator's state.

That state is a seed and an offset. Each random operator takes one step of the offset, and seeds a CPU generator
from both. So `manual_seed`, `get_rng_state` and checkpointing work as on a GPU, with other numbers.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable

import torch

Draw = Callable[[], int]

# PyTorch accepts only multiples of this as an offset.
STEP = 4


def generator_of(given: torch.Generator | None, device: torch.device) -> torch.Generator:
    if given is None:
        return torch.cuda.default_generators[device.index]
    if given.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{given.device.type}'")
    return given


def source(generator: torch.Generator | None) -> Draw:
    def draw() -> int:
        assert generator is not None
        offset = generator.get_offset()
        generator.set_offset(offset + STEP)
        # A CPU generator heeds only 32 bits of its seed.
        state = struct.pack("QQ", generator.initial_seed(), offset)
        return int.from_bytes(hashlib.blake2s(state, digest_size=4).digest(), "little")

    return draw


def at_each_replay(generator: torch.Generator | None) -> Draw:
    """A graph keeps the state that the generator has now, even if the program then gives it another."""
    return source(generator and generator.graphsafe_get_state())


def drawn_now(generator: torch.Generator | None) -> Draw:
    seed = source(generator)() if generator else 0
    return lambda: seed


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)
