"""Selection by masks, not by indexing: shapes stay fixed and the host never waits for the device.

Values, losses, masks and ranks are N, one entry per sample.
"""

import math

import torch
from torch import Tensor

from lnoise.core.hardware import widest_float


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


def top_lead(scores: Tensor) -> tuple[Tensor, Tensor]:
    """From N x C: how far each row's best class is ahead of its second, and that class."""
    top = scores.topk(2)
    return top.values[:, 0] - top.values[:, 1], top.indices[:, 0]


def moments(values: Tensor) -> Tensor:
    """3: the count, sum and sum of squares of the values that are not NaN. These add and subtract."""
    values = values.to(widest_float(values.device))
    return torch.stack([values.isfinite().sum(), values.nansum(), values.square().nansum()])


def spread_threshold(totals: Tensor, deviations: float) -> Tensor:
    """The mean plus a number of standard deviations, from `moments`. Infinite with fewer than two values."""
    count, total, squares = totals
    variance = (squares - total * total / count).clamp(min=0) / (count - 1)
    return torch.where(count > 1, total / count + deviations * variance.sqrt(), math.inf).float()


def small_loss_within(losses: Tensor, among: Tensor, drop_rate: float) -> Tensor:
    """Of the samples in the mask `among`, the floor((1 - D) n) with the smallest losses, which may be none."""
    return ranks_of(losses.where(among, math.inf)) < ((1 - drop_rate) * among.sum() + 1e-4).floor()
