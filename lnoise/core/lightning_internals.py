"""Every use of a name that Lightning does not promise to keep. Check this file before raising its version cap."""

from types import FrameType
from typing import Any, TypeVar, cast

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.core.saving import _load_state
from lightning.pytorch.loops import _TrainingEpochLoop
from lightning.pytorch.plugins import LayerSync, TorchSyncBatchNorm
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.utilities.parsing import collect_init_args

Module = TypeVar("Module", bound=LightningModule)


def trainer_of(module: LightningModule) -> Trainer | None:
    """None where `module.trainer` would raise."""
    return module._trainer


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    trainer.callbacks = callbacks  # type: ignore[attr-defined]


def datamodule_of(trainer: Trainer | None) -> object:
    """Any object, or None."""
    return getattr(trainer, "datamodule", None)


def is_dev_run(trainer: Trainer) -> bool:
    return bool(trainer.fast_dev_run)  # type: ignore[attr-defined]


def training_loader(trainer: Trainer) -> object:
    """Already in `setup`, where `trainer.train_dataloader` is still None."""
    return trainer.fit_loop._data_source.dataloader()


def validation_loader(trainer: Trainer) -> object:
    """A fit's first one, or None."""
    source = trainer.fit_loop.epoch_loop.val_loop._data_source
    loaders = source.dataloader() if source.is_defined() else None
    if not loaders:
        return None
    return loaders[0] if isinstance(loaders, list | tuple) else loaders


def replace_batchnorm_sync(trainer: Trainer, sync: LayerSync) -> None:
    """Only if `sync_batchnorm` is on, and the user has brought no converter."""
    if type(getattr(trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
        trainer.strategy._layer_sync = sync  # type: ignore[attr-defined]


def starts_workers(trainer: Trainer) -> bool:
    """Whether a fit takes place in other processes, while this one waits."""
    return hasattr(trainer.strategy.launcher, "get_extra_results")


def is_profiled(trainer: Trainer) -> bool:
    return not isinstance(trainer.profiler, PassThroughProfiler)  # type: ignore[attr-defined]


def detects_anomalies(trainer: Trainer) -> bool:
    return trainer._detect_anomaly


def saves_within_epochs(callback: ModelCheckpoint) -> bool:
    return bool(callback._every_n_train_steps or callback._train_time_interval)


def save_through(callback: ModelCheckpoint, trainer: Trainer, path: str) -> None:
    """Save a checkpoint, and tell the loggers that it is this callback's."""
    callback._save_checkpoint(trainer, path)


def keep_pending_epoch_end(checkpoint: dict[str, Any]) -> None:
    """Resumed from an epoch's last batch, Lightning would skip that epoch's end, where methods update their state."""
    progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
    if progress["current"]["completed"] < progress["current"]["processed"]:
        progress["is_last_batch"] = False


def module_from(kind: type[Module], checkpoint: dict[str, Any]) -> Module:
    """`load_from_checkpoint`, for a checkpoint that has been read."""
    return cast(Module, _load_state(kind, checkpoint))


def constructor_calls(frame: FrameType, base: type) -> list[dict[str, Any]]:
    """The arguments of the `__init__` in `frame`, and of each subclass's that led to it."""
    return collect_init_args(frame, [], classes=(base,))


class EpochLoop(_TrainingEpochLoop):
    """Lightning's loop over an epoch, for a subclass that takes some of the steps itself."""

    def install(self) -> None:
        self.trainer.fit_loop.epoch_loop = self

    @property
    def batches_taken(self) -> int:
        return self.batch_progress.current.ready

    def count_step(self) -> None:
        """Advance every counter as one of Lightning's own steps would."""
        optimizer = self.automatic_optimization.optim_progress.optimizer
        for progress in (self.batch_progress, optimizer.step, optimizer.zero_grad):
            for tracker in (progress.total, progress.current):
                vars(tracker).update({name: count + 1 for name, count in vars(tracker).items()})
        self._batches_that_stepped += 1


class CommandLine(LightningCLI):
    """LightningCLI, but a checkpoint does not override what the user has typed."""

    def _parse_ckpt_path(self) -> None:
        pass

    def parser_of(self, command: str) -> LightningArgumentParser:
        return self._parser(command)
