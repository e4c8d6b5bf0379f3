"""Selection by masks, not by indexing: shapes stay fixed and the host never waits for the device."""

import math

import torch
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the selected values, or 0 if there are none."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def keep_count(size: int, drop_rate: float) -> int:
    """floor((1 - D) B), at least 1. The allowance keeps 0.1 x 10 from rounding down to 0."""
    return max(1, math.floor((1 - drop_rate) * size + 1e-9))


def ranks_of(values: Tensor) -> Tensor:
    """Each value's place in ascending order; of equal values, the earlier comes first."""
    return values.detach().argsort(stable=True).argsort()


def small_loss(losses: Tensor, drop_rate: float) -> Tensor:
    """Which samples stay when the share `drop_rate` with the largest losses is left out."""
    return ranks_of(losses) < keep_count(len(losses), drop_rate)


def spread_threshold(values: Tensor, deviations: float) -> Tensor:
    """Mean plus a number of standard deviations, leaving out NaN. Infinite with fewer than two values."""
    mean = values.nanmean()
    variance = (values - mean).square().nansum() / (values.isfinite().sum() - 1)
    return (mean + deviations * variance.sqrt()).nan_to_num(math.inf)
