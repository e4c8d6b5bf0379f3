"""Learning-rate schedules that stretch to the length of the run."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lnoise.errors import require_range

__all__ = ["Constant", "LinearDecay", "LinearToZero", "StepDecay", "WarmCosine"]


class Schedule(LRScheduler):
    """A factor on the learning rate that depends only on the epoch and on the length of the stage."""

    # Whether it counts in batches where the others count in epochs.
    by_batch = False

    def __init__(self, optimizer: Optimizer) -> None:
        self.epochs = 1
        super().__init__(optimizer)

    @abstractmethod
    def factor(self, epoch: int) -> float: ...

    def get_lr(self) -> list[Any]:
        return [rate * self.factor(min(self.last_epoch, self.epochs - 1)) for rate in self.base_lrs]

    def seek(self, epoch: int, epochs: int) -> None:
        self.last_epoch, self.epochs = epoch, epochs
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate


class Constant(Schedule):
    """Leave the learning rate as it is."""

    def factor(self, epoch: int) -> float:
        return 1.0


class LinearDecay(Schedule):
    """Hold the learning rate, then lower it linearly towards zero.

    Args:
        hold: The share of the run before the decay starts (80 of 200 epochs in the papers).
        decay_beta1: Adam's first beta during the decay. Co-teaching's code and its descendants use 0.1.
    """

    def __init__(self, optimizer: Optimizer, hold: float = 0.4, decay_beta1: float | None = None) -> None:
        require_range("hold", hold, 0, 0.99)
        self.hold, self.decay_beta1 = hold, decay_beta1
        super().__init__(optimizer)

    def factor(self, epoch: int) -> float:
        return min(1.0, (1 - epoch / self.epochs) / (1 - self.hold))

    def seek(self, epoch: int, epochs: int) -> None:
        super().seek(epoch, epochs)
        if self.decay_beta1 is not None and epoch >= self.hold * epochs:
            for group in self.optimizer.param_groups:
                group["betas"] = (self.decay_beta1, group["betas"][1])


class LinearToZero(Schedule):
    """Lower the learning rate linearly with every batch. A long run starts lower, since it has time to get as far."""

    by_batch = True

    def factor(self, epoch: int) -> float:
        return (1 - epoch / self.epochs) * min(1.0, (self.epochs / 500) ** -0.4)


class WarmCosine(Schedule):
    """Raise the learning rate linearly, then lower it along half a cosine.

    Args:
        warm_up: The share of the run spent rising.
    """

    def __init__(self, optimizer: Optimizer, warm_up: float = 0.05) -> None:
        require_range("warm_up", warm_up, 0, 1)
        self.warm_up = warm_up
        super().__init__(optimizer)

    def factor(self, epoch: int) -> float:
        peak = max(0, round(self.warm_up * self.epochs) - 1)
        if epoch < peak:
            return (epoch + 1) / (peak + 1)
        return (1 + math.cos(math.pi * (epoch - peak) / (self.epochs - peak))) / 2


class StepDecay(Schedule):
    """Multiply the learning rate by `gamma` at fixed points.

    Args:
        milestones: The points, as shares of the run.
        gamma: The factor at each.
    """

    def __init__(self, optimizer: Optimizer, milestones: Sequence[float] = (0.5,), gamma: float = 0.1) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer)

    def factor(self, epoch: int) -> float:
        return self.gamma ** sum(epoch >= max(1, round(share * self.epochs)) for share in self.milestones)
