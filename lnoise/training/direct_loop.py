"""Training steps without Lightning's hooks around them."""

import time
from typing import Any

from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, RichProgressBar, TQDMProgressBar
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.optim import SGD, Adam, AdamW

from lnoise.callbacks import Stages
from lnoise.core import lightning_internals
from lnoise.core.lightning_internals import EpochLoop, callbacks_of, datamodule_of
from lnoise.data.split import Loader
from lnoise.methods.base import Method
from lnoise.muon import Muon
from lnoise.training.stepper import Stepper

STEP_HOOKS = (
    *("on_train_batch_start", "on_train_batch_end", "on_before_zero_grad"),
    *("on_before_backward", "on_after_backward", "on_before_optimizer_step"),
)
TRANSFER_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
METHOD_HOOKS = ("training_step", "backward", "optimizer_step", "optimizer_zero_grad", "configure_gradient_clipping")
SECONDS_BETWEEN_UPDATES = 0.1


class DirectLoop(EpochLoop):
    """Lightning takes each epoch's first and last batch. Those between go directly, if nobody could tell."""

    def on_advance_end(self, data_fetcher: Any) -> None:
        super().on_advance_end(data_fetcher)
        count = self.trainer.num_training_batches - self.batches_taken - 1
        is_first = self.batches_taken == 1
        if is_first and count > 0 and not self.restarting and not self.done and is_unobserved(self.trainer):
            self._go_directly(data_fetcher, int(count))

    def _go_directly(self, data_fetcher: Any, count: int) -> None:
        trainer = self.trainer
        method = trainer.lightning_module
        assert isinstance(method, Method)
        shown = time.monotonic()
        stages = next(callback for callback in callbacks_of(trainer) if isinstance(callback, Stages))
        stepper = Stepper(method, trainer.optimizers[0])
        for _ in range(count):
            if trainer.received_sigterm or trainer.should_stop:
                return
            batch = next(data_fetcher)[0]
            number = self.batch_idx + 1
            stages.on_train_batch_start(trainer, method, batch, number)
            method.fitting.begin_step(number)
            stepper(batch)
            self.count_step()
            if trainer.progress_bar_callback and time.monotonic() - shown > SECONDS_BETWEEN_UPDATES:
                trainer.progress_bar_callback.on_train_batch_end(trainer, method, None, batch, number)
                shown = time.monotonic()


def is_unobserved(trainer: Trainer) -> bool:
    """Whether a step is just the method's loss, its gradients and the optimiser, with nothing that watches it."""
    method = trainer.lightning_module
    loader = trainer.train_dataloader
    datamodule = datamodule_of(trainer)
    return (
        # Not inherited, since a subclass may do anything in its step.
        vars(type(method)).get("replayable", False)
        and isinstance(loader, Loader)
        and not (loader.dataset.is_photos or loader.dataset.transform)
        and type(trainer.strategy) is SingleDeviceStrategy
        and type(trainer.precision_plugin) in (Precision, MixedPrecision)
        and trainer.precision in ("32-true", "bf16-mixed")
        and type(trainer.optimizers[0]) in (Adam, AdamW, SGD, Muon)
        and not lightning_internals.is_profiled(trainer)
        and (trainer.max_steps, trainer.accumulate_grad_batches) == (-1, 1)
        and trainer.val_check_batch == trainer.num_training_batches
        and not (trainer.gradient_clip_val or lightning_internals.detects_anomalies(trainer))
        and all(config.interval == "epoch" for config in trainer.lr_scheduler_configs)
        and not any(_has_own(method, hook) for hook in (*STEP_HOOKS, *TRANSFER_HOOKS, *METHOD_HOOKS))
        and not any(is_overridden(hook, datamodule, LightningDataModule) for hook in TRANSFER_HOOKS)
        and not any(map(_watches_steps, callbacks_of(trainer)))
    )


def _has_own(method: object, hook: str) -> bool:
    return hook in vars(method) or getattr(type(method), hook) is not getattr(Method, hook)


def _watches_steps(callback: Callback) -> bool:
    if isinstance(callback, ModelCheckpoint) and type(callback).__module__.startswith(("lightning.", "lnoise.")):
        return lightning_internals.saves_within_epochs(callback)
    if type(callback) in (Stages, TQDMProgressBar, RichProgressBar, EarlyStopping):
        return False
    return any(is_overridden(hook, callback, Callback) for hook in STEP_HOOKS)
