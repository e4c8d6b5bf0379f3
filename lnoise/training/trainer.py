"""Lightning's Trainer with lnoise's defaults."""

import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.accelerators import Accelerator, CUDAAccelerator, MPSAccelerator
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO, Precision

from lnoise.callbacks import RunResults
from lnoise.core import hardware
from lnoise.core.lightning_internals import starts_workers
from lnoise.errors import require
from lnoise.methods import Method
from lnoise.networks.build import eager
from lnoise.storage.checkpoint import SavedRun
from lnoise.training import handover
from lnoise.training.checkpoints import BestCheckpoint, LastCheckpoint, SafeCheckpointIO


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
        direct_steps: Whether, on CUDA, steps that nothing watches skip Lightning's hooks and run as a graph.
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
        callbacks = _as_list(callbacks)
        plugins = _as_list(plugins)
        if not any(isinstance(callback, RunResults) for callback in callbacks):
            callbacks.insert(0, RunResults())
        self.results: RunResults = next(callback for callback in callbacks if isinstance(callback, RunResults))
        self.results.always_number = default_root_dir is None
        self.results.checkpoints = [BestCheckpoint(), LastCheckpoint()] if enable_checkpointing else []
        if precision is None and not any(isinstance(plugin, Precision) for plugin in plugins):
            precision = "bf16-mixed" if _has_native_bf16(accelerator, devices) else "32-true"
        if enable_progress_bar is None:
            has_own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
            enable_progress_bar = has_own_bar or (_is_watched() and not kwargs.get("barebones"))
            self.results.prints_epochs = not enable_progress_bar
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(SafeCheckpointIO())
        super().__init__(
            max_epochs=-1 if max_epochs is None else max_epochs,
            default_root_dir=default_root_dir or "runs",
            precision=precision,  # type: ignore[arg-type]
            accelerator=accelerator,
            devices=devices,
            logger=logger,
            callbacks=[*self.results.checkpoints, *callbacks],
            plugins=plugins,
            enable_checkpointing=enable_checkpointing,
            enable_model_summary=enable_model_summary,
            enable_progress_bar=enable_progress_bar,
            num_sanity_val_steps=num_sanity_val_steps,
            benchmark=not kwargs.get("deterministic") if benchmark is None else benchmark,
            **kwargs,
        )
        if direct_steps and hardware.is_held_up_by_python(self.strategy.root_device):
            from lnoise.training.direct_loop import DirectLoop

            DirectLoop(self, self.min_steps, self.max_steps).install()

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
        method = eager(model)
        require(isinstance(method, Method), "lnoise's Trainer fits lnoise's methods; use lightning.Trainer for others")
        self.results.resumed_from = None if ckpt_path is None else Path(ckpt_path)
        self._look_ahead(method, ckpt_path)
        with handover.awaited(self, method) if starts_workers(self) else nullcontext():
            super().fit(model, train_dataloaders, val_dataloaders, datamodule, ckpt_path)

    def test(  # type: ignore[override]
        self,
        model: LightningModule | None = None,
        dataloaders: Any = None,
        ckpt_path: str | Path | None = None,
        verbose: bool = True,
        datamodule: lightning.LightningDataModule | None = None,
    ) -> list[Mapping[str, float]]:
        """Score a model on the test set.

        Args:
            ckpt_path: The checkpoint to score.
            verbose: Whether to print the scores.
        """
        self._look_ahead(model and eager(model), ckpt_path)
        return super().test(model, dataloaders, ckpt_path, verbose, datamodule)

    def _look_ahead(self, method: Any, ckpt_path: str | Path | None) -> None:
        """Lightning reads the data before the checkpoint, whose classes and view say how to read it."""
        if isinstance(method, Method) and not method.builder.is_built and ckpt_path and Path(ckpt_path).is_file():
            self.take_settings(method, SavedRun.read(Path(ckpt_path)), Path(ckpt_path))

    def take_settings(self, method: Method, saved: SavedRun, path: Path) -> None:
        """Known classes also let the network be built without fetching weights that are about to be replaced."""
        method.builder.restore(saved.task)
        if isinstance(opener := self.strategy.checkpoint_io, SafeCheckpointIO):
            opener.already_read[path] = saved.content


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())


def _has_native_bf16(accelerator: str | Accelerator, devices: list[int] | str | int) -> bool:
    name = accelerator if isinstance(accelerator, str) else accelerator.name()
    if name in ("auto", "gpu", "cuda"):
        # Lightning counts GPUs without starting CUDA.
        name = "cuda" if CUDAAccelerator.is_available() else "mps" if MPSAccelerator.is_available() else "cpu"
    if name != "cuda" or devices == 1 or torch.cuda.is_initialized() or sys.platform != "linux":
        return hardware.has_native_bf16(name)
    # A process that has started CUDA cannot fork a notebook's ranks, so a child is asked.
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(hardware.has_native_bf16, name).result()
