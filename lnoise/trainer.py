"""Lightning's Trainer with lnoise's defaults."""

import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.accelerators import Accelerator, CUDAAccelerator, MPSAccelerator
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO, Precision, TorchCheckpointIO
from lightning.pytorch.strategies import Strategy

from lnoise import speed
from lnoise.callbacks import RunResults, handover
from lnoise.checkpoint_file import require_whole, write_checkpoint
from lnoise.direct_loop import DirectLoop
from lnoise.errors import require

__all__ = ["Trainer"]


class Trainer(lightning.Trainer):
    """A Lightning Trainer that takes the quick path and writes a run folder.

    Args:
        max_epochs: The length of the final training; a method's earlier stages add to it. By default, the recipe's.
        default_root_dir: The run's folder. If it already holds a run, a numbered folder within it. By default
            runs/run_N.
        precision: By default bf16-mixed where the hardware has it natively, or else 32-true.
        accelerator: cpu, gpu or auto.
        devices: How many devices to train on with DDP, or which; auto takes every GPU.
        logger: Loggers to use besides metrics.csv.
        callbacks: Callbacks to add.
        plugins: Lightning plugins.
        enable_checkpointing: Whether to write last.ckpt and best.ckpt.
        enable_model_summary: Whether to print the size of the network.
        num_sanity_val_steps: Validation batches to run before training.
        benchmark: Whether cuDNN tries out its algorithms. By default it does, unless `deterministic` is set.
        enable_progress_bar: By default a bar on a terminal or in a notebook, and elsewhere a line per epoch.
        direct_steps: Whether steps that nothing watches skip Lightning's hooks, and on a GPU run as a CUDA graph.
    """

    def __init__(
        self,
        *,
        max_epochs: int | None = None,
        default_root_dir: str | Path | None = None,
        precision: str | int | None = None,
        accelerator: str | Accelerator = "auto",
        devices: list[int] | str | int = 1,
        logger: Logger | Iterable[Logger] | bool = False,
        callbacks: list[Callback] | Callback | None = None,
        plugins: Any = None,
        enable_checkpointing: bool = True,
        enable_model_summary: bool = False,
        num_sanity_val_steps: int = 0,
        benchmark: bool | None = None,
        enable_progress_bar: bool | None = None,
        direct_steps: bool = True,
        **kwargs: Any,
    ) -> None:
        callbacks, plugins = _as_list(callbacks), _as_list(plugins)
        if not any(isinstance(callback, RunResults) for callback in callbacks):
            callbacks.insert(0, RunResults())
        self.results: RunResults = next(callback for callback in callbacks if isinstance(callback, RunResults))
        self.results.always_number = default_root_dir is None
        self.run_checkpoints = [_BestCheckpoint(), _LastCheckpoint()] if enable_checkpointing else []
        if precision is None and not any(isinstance(plugin, Precision) for plugin in plugins):
            precision = "bf16-mixed" if _has_native_bf16(accelerator, devices) else "32-true"
        if enable_progress_bar is None:
            has_own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
            enable_progress_bar = has_own_bar or (_is_watched() and not kwargs.get("barebones"))
            self.results.prints_epochs = not enable_progress_bar
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(_SafeCheckpointIO())
        super().__init__(
            max_epochs=-1 if max_epochs is None else max_epochs,
            default_root_dir=default_root_dir or "runs",
            precision=precision,  # type: ignore[arg-type]
            accelerator=accelerator,
            devices=devices,
            logger=logger,
            callbacks=[*self.run_checkpoints, *callbacks],
            plugins=plugins,
            enable_checkpointing=enable_checkpointing,
            enable_model_summary=enable_model_summary,
            enable_progress_bar=enable_progress_bar,
            num_sanity_val_steps=num_sanity_val_steps,
            benchmark=not kwargs.get("deterministic") if benchmark is None else benchmark,
            **kwargs,
        )
        if direct_steps:
            self.fit_loop.epoch_loop = DirectLoop(self, self.min_steps, self.max_steps)

    def fit(  # type: ignore[override]
        self,
        model: LightningModule,
        train_dataloaders: Any = None,
        val_dataloaders: Any = None,
        datamodule: lightning.LightningDataModule | None = None,
        ckpt_path: str | Path | None = None,
    ) -> None:
        """Train a method, and write checkpoints, metrics and the table of label issues.

        Args:
            ckpt_path: A checkpoint to resume from.
        """
        require(
            hasattr(model, "bank"), "lnoise's Trainer fits lnoise's methods; use lightning.Trainer for other modules"
        )
        self.results.resumed_from = None if ckpt_path is None else Path(ckpt_path)
        with handover.awaited(self.results, model) if _starts_workers(self.strategy) else nullcontext():
            super().fit(model, train_dataloaders, val_dataloaders, datamodule, ckpt_path)


class _LastCheckpoint(ModelCheckpoint):
    """Unmonitored, since a monitoring ModelCheckpoint renews its last.ckpt only when the metric improves."""

    def __init__(self, filename: str = "last", **kwargs: Any) -> None:
        super().__init__(filename=filename, save_on_train_epoch_end=True, enable_version_counter=False, **kwargs)

    def setup(self, trainer: lightning.Trainer, pl_module: LightningModule, stage: str) -> None:
        """RunResults sets the folder."""

    def state_dict(self) -> dict[str, Any]:
        # Paths would let a run that resumes in another folder delete this one's files.
        return {}


class _BestCheckpoint(_LastCheckpoint):
    def __init__(self) -> None:
        super().__init__("best", monitor="val_accuracy", mode="max")

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        *earlier, latest = (row for row in trainer.results.history if row["stage"] == pl_module.stage)
        if latest.get("val_accuracy", -1) > max((row.get("val_accuracy", -1) for row in earlier), default=-1):
            self.best_model_path = self.format_checkpoint_name({})
            self.best_model_score = torch.tensor(latest["val_accuracy"])
            self._save_checkpoint(trainer, self.best_model_path)

    def on_train_end(self, trainer: lightning.Trainer, pl_module: LightningModule) -> None:
        pass


class _SafeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Lightning's own goes through the system's temporary folder, and a move between disks is not atomic.
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if Path(path).is_file():
            require_whole(Path(path))
        return super().load_checkpoint(path, *args, **kwargs)


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())


def _starts_workers(strategy: Strategy) -> bool:
    """Whether the fit takes place in other processes, while this one waits."""
    return hasattr(strategy.launcher, "get_extra_results")


def _has_native_bf16(accelerator: str | Accelerator, devices: list[int] | str | int) -> bool:
    name = accelerator if isinstance(accelerator, str) else accelerator.name()
    if name in ("auto", "gpu", "cuda"):
        # Lightning counts GPUs without starting CUDA.
        name = "cuda" if CUDAAccelerator.is_available() else "mps" if MPSAccelerator.is_available() else "cpu"
    if name != "cuda" or devices == 1 or torch.cuda.is_initialized() or sys.platform != "linux":
        return speed.has_native_bf16(name)
    # A process that has started CUDA cannot fork a notebook's ranks, so a child is asked.
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(speed.has_native_bf16, name).result()
