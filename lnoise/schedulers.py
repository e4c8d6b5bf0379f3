"""Learning-rate schedules that stretch to the length of the run."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lnoise.errors import require, require_range

__all__ = ["Constant", "LinearDecay", "LinearToZero", "StepDecay", "WarmCosine"]


class Schedule(LRScheduler):
    """A factor on the learning rate that depends only on the epoch and on the length of the stage.

    A method tells it both. In a loop of your own, call `seek(0, epochs)` once, and then `step()` as usual.
    """

    # Whether it counts in batches where the others count in epochs.
    by_batch = False

    def __init__(self, optimizer: Optimizer) -> None:
        self.epochs = 1
        self.knows_length = False
        super().__init__(optimizer)

    @abstractmethod
    def factor(self, epoch: int) -> float: ...

    def get_lr(self) -> list[Any]:
        return [rate * self.factor(min(self.last_epoch, self.epochs - 1)) for rate in self.base_lrs]

    def seek(self, epoch: int, epochs: int) -> None:
        self.last_epoch = epoch
        self.epochs = epochs
        self.knows_length = True
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def step(self, epoch: int | None = None) -> None:
        if self.last_epoch < 0:
            return super().step()
        require(
            self.knows_length or isinstance(self, Constant),
            f"{type(self).__name__} stretches to the length of the run: call its seek(0, epochs) before step()",
        )
        return self.seek(self.last_epoch + 1 if epoch is None else epoch, self.epochs)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({"knows_length": True} | state_dict)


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
        require_range("decay_beta1", decay_beta1, 0, 0.999)
        has_betas = all("betas" in group for group in optimizer.param_groups)
        require(decay_beta1 is None or has_betas, f"decay_beta1 is for Adam; {type(optimizer).__name__} has no betas")
        self.hold = hold
        self.decay_beta1 = decay_beta1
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
        by_batch: Whether it changes with every batch, or else with every epoch.
    """

    def __init__(self, optimizer: Optimizer, warm_up: float = 0.05, by_batch: bool = False) -> None:
        require_range("warm_up", warm_up, 0, 1)
        self.by_batch = by_batch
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
        require_range("gamma", gamma)
        for share in milestones:
            require_range("a milestone, which is a share of the run,", share, 0, 1)
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer)

    def factor(self, epoch: int) -> float:
        return self.gamma ** sum(epoch >= max(1, round(share * self.epochs)) for share in self.milestones)
