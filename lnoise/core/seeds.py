"""Randomness as a function of the run's seed and position, which is what makes a resumed run exact."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# One stream per purpose, so that no two draw the same numbers.
SUBSET, NOISE, SPLIT, ORDER, VIEW, WEIGHTS, STEP, EPOCH, ATTACK, METHOD, BATCH, FLIP = range(12)


def generator(*keys: int) -> np.random.Generator:
    return np.random.default_rng(keys)


def seed_torch(device: torch.device, *keys: int) -> None:
    """Seed the generators that dropout and weight initialisation use. `torch.manual_seed` is too slow for a step."""
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded_torch(device: torch.device, *keys: int) -> Iterator[None]:
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_torch(device, *keys)
        yield
