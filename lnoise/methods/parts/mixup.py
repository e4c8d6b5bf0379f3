import numpy as np
import torch
from torch import Tensor


def mix(first: Tensor, second: Tensor, weight: float | Tensor) -> Tensor:
    """`weight` of the first and the rest of the second. A tensor of weights has one per row."""
    if isinstance(weight, Tensor):
        weight = weight.view(-1, *[1] * (first.ndim - 1)).to(first.dtype)
    return torch.lerp(second, first, weight)


def draw_mixup(rng: np.random.Generator, size: int, alpha: float, device: torch.device) -> tuple[float, Tensor]:
    """A weight max(b, 1 - b) with b ~ Beta(alpha, alpha), and a partner for each row."""
    drawn = float(rng.beta(alpha, alpha))
    return max(drawn, 1 - drawn), torch.from_numpy(rng.permutation(size)).to(device, non_blocking=True)
