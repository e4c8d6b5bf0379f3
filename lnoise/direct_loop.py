"""Training steps without Lightning's hooks around them, and on a GPU as one CUDA graph."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, RichProgressBar, TQDMProgressBar
from lightning.pytorch.loops import _TrainingEpochLoop
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities import rank_zero_warn
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.optim import SGD, Adam, AdamW

from lnoise import graphs
from lnoise.batch import Batch
from lnoise.callbacks import Stages
from lnoise.data.split import Loader
from lnoise.methods.base import Method
from lnoise.muon import Muon
from lnoise.networks import CNN7, FastCNN

STEP_HOOKS = (
    *("on_train_batch_start", "on_train_batch_end", "on_before_zero_grad"),
    *("on_before_backward", "on_after_backward", "on_before_optimizer_step"),
)
TRANSFER_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
METHOD_HOOKS = ("training_step", "backward", "optimizer_step", "optimizer_zero_grad", "configure_gradient_clipping")
SECONDS_BETWEEN_UPDATES = 0.1


class DirectLoop(_TrainingEpochLoop):
    """Lightning takes each epoch's first and last batch. Those between go directly, if nobody could tell."""

    def on_advance_end(self, data_fetcher: Any) -> None:
        super().on_advance_end(data_fetcher)
        count = self.trainer.num_training_batches - self.batch_progress.current.ready - 1
        is_first = self.batch_progress.current.ready == 1
        if is_first and count > 0 and not self.restarting and not self.done and is_unobserved(self.trainer):
            self._go_directly(data_fetcher, int(count))

    def _go_directly(self, data_fetcher: Any, count: int) -> None:
        trainer: Any = self.trainer
        method, shown = trainer.lightning_module, time.monotonic()
        stages = next(callback for callback in trainer.callbacks if isinstance(callback, Stages))
        stepper = Stepper(method, trainer.optimizers[0])
        for _ in range(count):
            if trainer.received_sigterm or trainer.should_stop:
                return
            batch, number = next(data_fetcher)[0], self.batch_idx + 1
            stages.on_train_batch_start(trainer, method, batch, number)
            method.begin_step(number)
            stepper(batch)
            self._count_step()
            if trainer.progress_bar_callback and time.monotonic() - shown > SECONDS_BETWEEN_UPDATES:
                trainer.progress_bar_callback.on_train_batch_end(trainer, method, None, batch, number)
                shown = time.monotonic()

    def _count_step(self) -> None:
        optimizer = self.automatic_optimization.optim_progress.optimizer
        for progress in (self.batch_progress, optimizer.step, optimizer.zero_grad):
            for tracker in (progress.total, progress.current):
                vars(tracker).update({name: count + 1 for name, count in vars(tracker).items()})
        self._batches_that_stepped += 1


def is_unobserved(trainer: Any) -> bool:
    """Whether a step is just the method's loss, its gradients and the optimiser, with nothing that watches it."""
    method, loader = trainer.lightning_module, trainer.train_dataloader
    return (
        # Not inherited, since a subclass may do anything in its step.
        vars(type(method)).get("replayable", False)
        and isinstance(loader, Loader)
        and not (loader.dataset.is_photos or loader.dataset.transform)
        and type(trainer.strategy) is SingleDeviceStrategy
        and type(trainer.precision_plugin) in (Precision, MixedPrecision)
        and trainer.precision in ("32-true", "bf16-mixed")
        and type(trainer.optimizers[0]) in (Adam, AdamW, SGD, Muon)
        and isinstance(trainer.profiler, PassThroughProfiler)
        and (trainer.max_steps, trainer.accumulate_grad_batches) == (-1, 1)
        and trainer.val_check_batch == trainer.num_training_batches
        and not (trainer.gradient_clip_val or trainer._detect_anomaly)
        and all(config.interval == "epoch" for config in trainer.lr_scheduler_configs)
        and not any(_has_own(method, hook) for hook in (*STEP_HOOKS, *TRANSFER_HOOKS, *METHOD_HOOKS))
        and not any(is_overridden(hook, trainer.datamodule) for hook in TRANSFER_HOOKS)
        and not any(map(_watches_steps, trainer.callbacks))
    )


def _has_own(method: Method, hook: str) -> bool:
    return hook in vars(method) or getattr(type(method), hook) is not getattr(Method, hook)


def _is_hooked(method: Method, optimizer: torch.optim.Optimizer) -> bool:
    """Whether one of PyTorch's hooks would run in a step. A replay runs no Python."""
    layers = list(method.network.modules())
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    hooks = [getattr(layer, kind) for layer in layers for kind in kinds]
    hooks += [getattr(torch.nn.modules.module, f"_global{kind}") for kind in kinds]
    hooks += [w._backward_hooks or w._post_accumulate_grad_hooks for w in method.network.parameters()]
    return any([*hooks, optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks])


def _watches_steps(callback: Callback) -> bool:
    if isinstance(callback, ModelCheckpoint) and type(callback).__module__.startswith(("lightning.", "lnoise.")):
        return bool(callback._every_n_train_steps or callback._train_time_interval)
    if type(callback) in (Stages, TQDMProgressBar, RichProgressBar, EarlyStopping):
        return False
    return any(is_overridden(hook, callback, Callback) for hook in STEP_HOOKS)


class Stepper:
    """Takes the steps of one epoch. Where it can, it rehearses the first, records the second and replays that."""

    def __init__(self, method: Any, optimizer: torch.optim.Optimizer) -> None:
        self.method, self.optimizer = method, optimizer
        # Another network's Python might decide anew in each step, which a replay would silently skip.
        is_known = all(type(member) in (CNN7, FastCNN) for member in method.members)
        is_fused = isinstance(optimizer, Muon) or all(group["fused"] for group in optimizer.param_groups)
        self.records = graphs.can_record(method.device) and is_known and is_fused and not _is_hooked(method, optimizer)
        self.inputs: list[Tensor] = []
        self.replay: graphs.Work | None = None

    def __call__(self, batch: tuple[Tensor, ...]) -> None:
        device, groups = self.method.device, self.optimizer.param_groups
        if not self.records:
            self._step([part.to(device) for part in batch])
        elif not self.inputs:
            self.inputs = [part.to(device, copy=True) for part in batch]
            self.rates = [torch.tensor(float(group["lr"]), device=device) for group in groups]
            self._rates_held = [group["lr"] for group in groups]
            self.records = graphs.rehearse(self._fixed_step, device)
        else:
            for fixed, part in zip(self.inputs, batch, strict=True):
                fixed.copy_(part)
            if (rates := [group["lr"] for group in groups]) != self._rates_held:
                for fixed, rate in zip(self.rates, rates, strict=True):
                    fixed.fill_(rate)
                self._rates_held = rates
            if self.replay:
                self.replay()
            else:
                self._record(device)

    def _record(self, device: torch.device) -> None:
        try:
            self.replay = graphs.record(self._fixed_step, device)
        except graphs.RecordingError as error:
            # Recording runs nothing, so this step is still to be taken.
            rank_zero_warn(f"Steps cannot be replayed as a CUDA graph, so they are slower ({error})")
            self.records = False
            self._step(self.inputs)

    def _step(self, batch: list[Tensor]) -> None:
        images, labels, index = batch
        self.optimizer.zero_grad()
        self.method.training_loss(Batch(images, labels, index, self.method.autocast_to)).backward()
        self.optimizer.step()

    def _fixed_step(self) -> None:
        with _reading_rates_from(self.rates, self.optimizer):
            self._step(self.inputs)


@contextmanager
def _reading_rates_from(rates: list[Tensor], optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """A recording would keep a number as it is, but reads a tensor anew."""
    before = [dict(group) for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group.update({"lr": rate} | ({"capturable": rate.is_cuda} if "capturable" in group else {}))
    try:
        yield
    finally:
        for group, saved in zip(optimizer.param_groups, before, strict=True):
            group.update(saved)
