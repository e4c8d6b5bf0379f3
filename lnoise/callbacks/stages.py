"""Several trainings within one fit, such as S2E's trials and its final run."""

import math
from dataclasses import dataclass
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lnoise.schedulers import Schedule


@dataclass
class Timeline:
    """The length of each stage in epochs. The last is the final training."""

    lengths: list[int]

    def locate(self, epoch: int) -> tuple[int, int]:
        """The stage of one of the Trainer's epochs, and the epoch within it. Later epochs count as the very last."""
        for stage, length in enumerate(self.lengths):
            if epoch < length:
                return stage, epoch
            epoch -= length
        return len(self.lengths) - 1, self.lengths[-1] - 1

    @staticmethod
    def plan(method: Any) -> "Timeline":
        """`max_epochs` is the length of the final stage. `max_steps` alone is a budget for all stages together."""
        trainer = method.trainer
        if trainer.max_epochs >= 0 or trainer.max_steps < 0:
            epochs = max(1, trainer.max_epochs) if trainer.max_epochs >= 0 else method.recipe.epochs
        else:
            batches, limit = method.batches_per_epoch, trainer.limit_train_batches
            batches = max(1, min(batches, limit) if isinstance(limit, int) else int(batches * limit))
            budget = math.ceil(trainer.max_steps / math.ceil(batches / trainer.accumulate_grad_batches))
            epochs = next((n for n in range(budget, 0, -1) if n + sum(method.earlier_stages(n)) <= budget), 1)
        return Timeline([*method.earlier_stages(epochs), epochs])


class Stages(Callback):
    """Starts each stage, and keeps early stopping and the best checkpoint to the final one. Every method adds it."""

    def __init__(self) -> None:
        self._asked_epochs: int | None = None
        self._all_callbacks: list[Callback] = []

    def on_fit_start(self, trainer: Any, method: Any) -> None:
        lengths = method.timeline.lengths
        self._asked_epochs = trainer.max_epochs
        if trainer.max_epochs > 0 or (trainer.max_epochs < 0 and trainer.max_steps < 0):
            trainer.fit_loop.max_epochs = sum(lengths)
        # The other callbacks have to find the stage already started.
        self._all_callbacks = trainer.callbacks = [self, *(other for other in trainer.callbacks if other is not self)]
        earlier = f", after {sum(lengths[:-1])} in earlier stages: {sum(lengths)} in all" if lengths[1:] else ""
        rank_zero_info(f"{type(method).__name__} trains for {lengths[-1]} epochs{earlier}")

    def on_train_start(self, trainer: Trainer, method: Any) -> None:
        # A run that resumes within an epoch skips that epoch's start.
        self._mute_monitors(trainer, method)

    def on_train_epoch_start(self, trainer: Trainer, method: Any) -> None:
        if method.started_stage != method.stage:
            method.begin_stage()
        self.on_train_batch_start(trainer, method, None, 0)
        self._mute_monitors(trainer, method)

    def on_train_batch_start(self, trainer: Trainer, method: Any, batch: Any, batch_idx: int) -> None:
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, Schedule) and config.scheduler.by_batch:
                batches = int(trainer.num_training_batches)
                config.scheduler.seek(method.epoch * batches + batch_idx, method.epochs * batches)
            elif isinstance(config.scheduler, Schedule) and batch is None:
                config.scheduler.seek(method.epoch, method.epochs)

    def _mute_monitors(self, trainer: Any, method: Any) -> None:
        trainer.callbacks = [
            callback
            for callback in self._all_callbacks
            if method.in_final_stage or not (isinstance(callback, EarlyStopping | ModelCheckpoint) and callback.monitor)
        ]

    def on_fit_end(self, trainer: Any, method: Any) -> None:
        if method.started_stage is not None and method.started_stage < len(method.timeline.lengths) - 1:
            rank_zero_warn("Training stopped before its final stage, so the model is that of an earlier stage.")
        trainer.callbacks, trainer.fit_loop.max_epochs = self._all_callbacks, self._asked_epochs
