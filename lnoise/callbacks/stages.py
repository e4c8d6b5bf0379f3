from typing import TYPE_CHECKING, Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lnoise.core.lightning_internals import callbacks_of, set_callbacks
from lnoise.schedulers import Schedule

if TYPE_CHECKING:
    from lnoise.methods import Method


class Stages(Callback):
    """Starts each stage, and keeps early stopping and the best checkpoint to the final one. Every method adds it."""

    def __init__(self) -> None:
        self._asked_epochs: int | None = None
        self._all_callbacks: list[Callback] = []

    def on_fit_start(self, trainer: Trainer, method: "Method") -> None:
        *earlier, final = method.timeline.lengths
        total = sum(method.timeline.lengths)
        self._asked_epochs = asked = trainer.max_epochs
        assert asked is not None
        if asked > 0 or (asked < 0 and trainer.max_steps < 0):
            trainer.fit_loop.max_epochs = total
        # The other callbacks have to find the stage already started.
        self._all_callbacks = [self, *(other for other in callbacks_of(trainer) if other is not self)]
        set_callbacks(trainer, self._all_callbacks)
        in_all = f", after {sum(earlier)} in earlier stages: {total} in all" if earlier else ""
        rank_zero_info(f"{type(method).__name__} trains for {final} epoch{'s' * (final > 1)}{in_all}")

    def on_train_start(self, trainer: Trainer, method: "Method") -> None:
        # A run that resumes within an epoch skips that epoch's start.
        self._mute_monitors(trainer, method)

    def on_train_epoch_start(self, trainer: Trainer, method: "Method") -> None:
        if method.fitting.started_stage != method.stage:
            method.fitting.begin_stage()
        for schedule in _schedules(trainer):
            if not schedule.by_batch:
                schedule.seek(method.epoch, method.epochs)
        self.on_train_batch_start(trainer, method, None, 0)
        self._mute_monitors(trainer, method)

    def on_train_batch_start(self, trainer: Trainer, method: "Method", batch: Any, batch_idx: int) -> None:
        for schedule in _schedules(trainer):
            if schedule.by_batch:
                batches = int(trainer.num_training_batches)
                schedule.seek(method.epoch * batches + batch_idx, method.epochs * batches)

    def _mute_monitors(self, trainer: Trainer, method: "Method") -> None:
        heard = [callback for callback in self._all_callbacks if method.in_final_stage or not _monitors(callback)]
        set_callbacks(trainer, heard)

    def on_exception(self, trainer: Trainer, method: "Method", exception: BaseException) -> None:
        # Lightning then skips `teardown`, and the data may be used again.
        method.embedding.restore_images()

    def on_fit_end(self, trainer: Trainer, method: "Method") -> None:
        if method.fitting.started_stage not in (None, method.timeline.final_stage):
            rank_zero_warn("Training stopped before its final stage, so the model is that of an earlier stage.")
        set_callbacks(trainer, self._all_callbacks)
        trainer.fit_loop.max_epochs = self._asked_epochs


def _schedules(trainer: Trainer) -> list[Schedule]:
    return [config.scheduler for config in trainer.lr_scheduler_configs if isinstance(config.scheduler, Schedule)]


def _monitors(callback: Callback) -> bool:
    return isinstance(callback, EarlyStopping | ModelCheckpoint) and bool(callback.monitor)
