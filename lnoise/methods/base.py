"""What every method shares while it trains. A method adds its equations in `loss` or `step`."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from lnoise import health, ranks, seeds, specs, speed
from lnoise.bank import Bank
from lnoise.batch import Batch
from lnoise.callbacks import RunResults, SelectionMetrics, Stages
from lnoise.callbacks.stages import Timeline
from lnoise.callbacks.termination import Termination
from lnoise.errors import require
from lnoise.feed import Feed, feed_of
from lnoise.methods.classifier import Classifier
from lnoise.report.issues import judge, suspicion
from lnoise.sync_norm import SyncNorm

Phases = dict[type[Callback], dict[str, Any]]


class Method(Classifier):
    """A way to train on noisy labels.

    Args:
        optimizer: Any optimiser class, such as SGD. By default Adam; Muon for FastCNN; AdamW for fine-tuning.
        lr_scheduler: Any scheduler class. By default LinearDecay; LinearToZero for FastCNN; WarmCosine for fine-tuning.
    """

    feed: Feed
    # Whether `step` does the same throughout an epoch, writes the bank in place and never waits for the device. Its
    # steps then go round Lightning's hooks, and on a GPU are replayed as a CUDA graph. A subclass has to say so again.
    replayable = False

    def __init__(
        self, optimizer: OptimizerCallable | None = None, lr_scheduler: LRSchedulerCallable | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._optimizer, self._lr_scheduler = optimizer, lr_scheduler
        self.bank = Bank()
        self.batch_number = 0
        self._idle: set[nn.Module] = set()
        self._active: set[nn.Module] = set()
        self._saved_plateau: dict[str, Any] | None = None
        self._own_callbacks: dict[type[Callback], Callback] = {}
        self._final_logits: dict[Feed, Tensor] | None = None
        self.timeline = Timeline([1])
        self.started_stage: int | None = None
        # A callback may take the place of `step`, as CorrectionSwitch does.
        self.takeover: Callable[[Batch], Tensor] | None = None

    # What a method may override.

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The loss of a batch, for a method with one pass through one network."""
        raise NotImplementedError

    def step(self, batch: Batch) -> Tensor:
        """The loss of a batch."""
        return self.loss(self.member_logits(batch)[0], batch)

    def phases(self) -> Phases:
        """The callbacks that drive this method, each with its arguments."""
        return {}

    def earlier_stages(self, epochs: int) -> list[int]:
        """The lengths of the trainings that come before a final one of `epochs`."""
        return []

    def on_stage_start(self) -> None:
        """Allocate state in the bank. The network, optimiser and schedule are fresh."""

    def on_epoch_trained(self) -> None:
        """Update state from a whole epoch, before it is saved."""

    def on_stage_end(self) -> None:
        """Take what is needed from a stage's trained network."""

    def make_scheduler(self, optimizer: Optimizer) -> LRScheduler:
        """The schedule of the stage `started_stage`, which is None before the first."""
        make = specs.factory(self._lr_scheduler, "lr_scheduler", specs.subclass_of(LRScheduler))
        return (make or self.recipe.lr_scheduler)(optimizer)

    def rejects(self, beliefs: Tensor, labels: Tensor) -> Tensor:
        """Which samples the table of label issues calls wrong, from their class probabilities over the run."""
        return suspicion(beliefs, labels) > 0.5

    def verdicts(self, feeds: list[Feed], labels: Tensor) -> pd.DataFrame:
        """A row of the table of label issues for each sample of the training input, whose parts are `feeds`."""
        beliefs = torch.cat([self.beliefs(feed) for feed in feeds])
        return judge(beliefs, labels, self.rejects(beliefs, labels), self.classes)

    def is_starved(self) -> bool:
        """Whether the selection has left nothing to learn from."""
        return "kept" in self.bank and not self.bank["kept"][self.feed.index].any()

    def findings(self) -> dict[str, Any]:
        """Entries for `summary.json`."""
        return {}

    # What a method may use.

    @property
    def stage(self) -> int:
        return self.timeline.locate(self.current_epoch)[0]

    @property
    def epoch(self) -> int:
        """The epoch within this stage, from 0."""
        return self.timeline.locate(self.current_epoch)[1]

    @property
    def epochs(self) -> int:
        """The length of this stage."""
        return self.timeline.lengths[self.stage]

    @property
    def in_final_stage(self) -> bool:
        return self.stage == len(self.timeline.lengths) - 1

    def scaled(self, epochs: int | None, share: float) -> int:
        """`epochs` if the user gave it, or else a share of this stage."""
        return max(1, round(share * self.epochs)) if epochs is None else epochs

    def generator(self, *keys: int) -> np.random.Generator:
        """Random numbers that depend on `keys` and the seed alone: the same on every rank and after a resume."""
        return seeds.generator(self.seed, seeds.METHOD, *keys)

    @cached_property
    def validation_feed(self) -> Feed | None:
        source = self.trainer.fit_loop.epoch_loop.val_loop._data_source
        loaders = source.dataloader() if source.is_defined() else None
        return feed_of(loaders[0] if isinstance(loaders, list | tuple) else loaders) if loaders else None

    @cached_property
    def rng(self) -> np.random.Generator:
        """This step's random numbers, the same on every rank."""
        return seeds.generator(self.seed, seeds.BATCH, self.current_epoch, self.batch_number)

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.feed.index) / self.feed.batch_size)

    @cached_property
    def given_labels(self) -> Tensor:
        """The given label at each sample index."""
        return self.feed.labels.to(self.device)

    def as_batch(self, index: Tensor) -> Batch:
        """Any training samples, without their images."""
        index = index.to(self.device)
        return Batch(torch.empty(0), self.given_labels[index], index, self.autocast_to)

    def view_of(self, index: Tensor, number: int) -> Batch:
        """Any training samples in another of this epoch's augmented views. The loader's is number 0."""
        images = self.feed.views(ranks.own(index), (self.current_epoch, number))
        return replace(self.as_batch(index), images=self.as_input(images))

    def sit_out(self, *networks: nn.Module) -> None:
        """Leave these networks' weights and optimiser state as they are in this step."""
        self._idle.update(networks)

    def member_logits(self, batch: Batch) -> Tensor:
        """Each network's logits, stacked. Their mean is observed."""
        logits = torch.stack([batch.through(member) for member in self.members])
        self.observe(batch, logits.mean(0))
        return logits

    def observe(self, batch: Batch, logits: Tensor, weights: Tensor | None = None) -> None:
        """Record the predictions, for the table of label issues."""
        p = logits.detach().softmax(1)
        self.bank["belief"].index_add_(0, batch.index, p if weights is None else p * weights[:, None])
        self.bank["correct"][batch.index] = logits.argmax(1) == batch.labels

    def keep(self, batch: Batch, kept: Tensor) -> None:
        """Record which samples train with their given label, for the metrics of the selection."""
        if "kept" not in self.bank:
            self.bank.allocate("kept", fill=True, dtype=torch.bool)
        self.bank["kept"][batch.index] = kept

    @contextmanager
    def scoring_once(self) -> Iterator[None]:
        """Within the block, `final_logits` makes one pass over a feed however often it is asked."""
        self._final_logits = {}
        try:
            yield
        finally:
            self._final_logits = None

    def final_logits(self, feed: Feed) -> Tensor:
        known = {} if self._final_logits is None else self._final_logits
        if feed not in known:
            known[feed] = self.logits_of(feed)
        return known[feed]

    def beliefs(self, feed: Feed) -> Tensor:
        """Each sample's class probabilities: the final model's, averaged with every epoch's if it was trained on.

        A network learns wrong labels late, so the average still shows them after it has memorised them.
        """
        total = self.final_logits(feed).softmax(1)
        if feed is self.feed and "belief" in self.bank:
            total += self.bank["belief"][feed.index]
        return total / total.sum(1, keepdim=True)

    # Lightning's hooks.

    def configure_callbacks(self) -> list[Callback]:
        missing = []
        wanted: Phases = {Stages: {}, SelectionMetrics: {}, Termination: {}, **self.phases()}
        for kind, settings in wanted.items():
            own = self._own_callbacks.setdefault(kind, kind(**settings))
            present = [callback for callback in self.trainer.callbacks if isinstance(callback, kind)]  # type: ignore[attr-defined]
            if present in ([], [own]):
                missing += [] if present else [own]
                continue
            for name, value in settings.items():
                is_default = value == inspect.signature(kind).parameters[name].default
                require(
                    is_default, f"{kind.__name__}'s `{name}` is set on the method too; set it on the callback alone"
                )
        return missing

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return super().setup(stage)
        trainer = self.trainer
        ranks.follow(trainer)
        if type(getattr(trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
            trainer.strategy._layer_sync = SyncNorm()  # type: ignore[attr-defined]
        self.feed = feed_of(trainer.fit_loop._data_source.dataloader())
        for name in ("validation_feed", "given_labels"):
            self.__dict__.pop(name, None)
        self.feed.to(trainer.strategy.root_device)
        self._fingerprint = self.feed.fingerprint()
        self.seed, first_rank = trainer.strategy.broadcast((self.seed, self._fingerprint))
        require(first_rank == self._fingerprint, "the ranks have different data; give each the same files and seed")
        self.adopt(self.feed)
        self.choose_layout(self.feed.read(self.feed.index[:1]))
        self.timeline = Timeline.plan(self)
        if trainer.current_epoch == 0:
            self.started_stage = None
        self.bank.size, self.takeover = len(self.feed.labels), None
        return None

    def teardown(self, stage: str) -> None:
        # Lightning has taken the network back to the CPU, and what it is used with has to follow.
        self.move_state(self.device)

    def move_state(self, device: torch.device) -> None:
        self.bank.move(device)
        self.__dict__.pop("given_labels", None)
        for feed in filter(None, (self.__dict__.get("feed"), self.__dict__.get("validation_feed"))):
            feed.to(device)

    def on_fit_start(self) -> None:
        self.move_state(self.device)
        self._seed_next_epoch()
        if self.device.type == "cpu":
            speed.keep_freed_memory()

    def begin_stage(self) -> None:
        is_first, self.started_stage = self.started_stage is None, self.stage
        if is_first:
            self.bank.clear()
        else:
            fresh = self.fresh_network(self.stage)
            getattr(self.network, "_orig_mod", self.network).load_state_dict(fresh.state_dict())
            self.trainer.strategy.setup_optimizers(self.trainer)
        self.bank.pop("kept", None)
        self.bank.allocate("belief", self.num_classes)
        self.bank.allocate("correct", dtype=torch.bool)
        self.bank["loss_total"] = torch.zeros(2, device=self.device)
        self.on_stage_start()

    def configure_optimizers(self) -> Any:
        make_optimizer = specs.factory(self._optimizer, "optimizer", specs.subclass_of(Optimizer))
        optimizer = make_optimizer(self.network.parameters()) if make_optimizer else self.recipe.optimizer(self.members)
        speed.fuse(optimizer)
        scheduler = self.make_scheduler(optimizer)
        self._plateau = scheduler if isinstance(scheduler, ReduceLROnPlateau) else None
        if self._plateau:
            # Lightning would step it after the checkpoint is saved, so a resumed run would lose that step.
            return optimizer
        interval = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": interval}}

    def on_train_start(self) -> None:
        self.calibration = self.health = self.caution = None
        if self._plateau and self._saved_plateau:
            self._plateau.load_state_dict(self._saved_plateau)
        self._saved_plateau = None

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        self.begin_step(batch_idx)
        return self.training_loss(self.whole_batch(batch, self.trainer.train_dataloader, batch_idx))

    def begin_step(self, batch_number: int) -> None:
        # Now and then, since a look at the loss waits for the device.
        if (batch_number + 1) % health.STEPS_BETWEEN_CHECKS == 0:
            health.require_finite(self.epoch, self.bank["loss_total"])
        seeds.seed_torch(self.device, self.seed, seeds.STEP, self.current_epoch, batch_number, ranks.rank())
        self.batch_number, self._idle = batch_number, set()
        self.__dict__.pop("rng", None)

    def training_loss(self, whole: Batch) -> Tensor:
        # Only the networks run in low precision.
        with torch.autocast(self.device.type, enabled=False):
            loss = (self.takeover or self.step)(whole)
        self.bank["loss_total"][0] += loss.detach() * len(whole)
        self.bank["loss_total"][1] += len(whole)
        self._active.update(member for member in self.members if member not in self._idle)
        # DDP waits for a gradient of every weight.
        return sum((0 * weight.sum() for network in self._idle for weight in network.parameters()), loss)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        for member in self.members:
            if member not in self._active:
                # Momentum and weight decay would move weights whose gradient is zero, but skip those with none.
                member.zero_grad(set_to_none=True)
        self._active = set()

    def on_train_epoch_end(self) -> None:
        val_loss = self.trainer.callback_metrics.get("val_loss", torch.zeros(()))
        health.require_finite(self.epoch, self.bank["loss_total"], val_loss, network=self.network)
        self.on_epoch_trained()
        if self.epoch == self.epochs - 1:
            self.on_stage_end()
        total, count = self.bank["loss_total"]
        accuracy = self.bank["correct"][self.feed.index].float().mean()
        self.report({"train_loss": total / count, "train_accuracy": accuracy})
        self.bank["loss_total"].zero_()
        if self._plateau:
            monitor = getattr(self._plateau, "monitor", "val_loss")
            require(monitor in self.trainer.callback_metrics, f"ReduceLROnPlateau needs {monitor}, which is not logged")
            self._plateau.step(float(self.trainer.callback_metrics[monitor]))
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, RunResults):
                callback.record_epoch(self.trainer, self)
        self.bank["epochs_done"] = torch.tensor(self.current_epoch + 1)
        self._seed_next_epoch()

    def _seed_next_epoch(self) -> None:
        # A user's DataLoader shuffles with the global generator.
        done = 0 if self.started_stage is None else int(self.bank.get("epochs_done", 0))
        seeds.seed_torch(self.device, self.seed, seeds.EPOCH, done, ranks.rank())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if "optimizer_states" in checkpoint and self.started_stage is not None:
            health.require_finite(self.epoch, self.bank["loss_total"], network=self.network)
            checkpoint["lnoise"]["training"] = {
                "bank": dict(self.bank),
                "fingerprint": self._fingerprint,
                "plateau": self._plateau and self._plateau.state_dict(),
                "stage": self.started_stage,
                "stage_lengths": self.timeline.lengths,
            }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._trainer is not None and self.trainer.state.fn == "fit":
            self._resume(checkpoint)
        super().on_load_checkpoint(checkpoint)

    def _resume(self, checkpoint: dict[str, Any]) -> None:
        self.require_same_settings(checkpoint)
        saved = checkpoint["lnoise"].get("training")
        require(saved, "this checkpoint holds weights alone, so training cannot resume from it")
        for part, value in saved["fingerprint"].items():
            require(
                self._fingerprint.get(part, value) == value,
                f"cannot resume: the checkpoint was trained on other data (it differs in {part}); "
                "give the same data, noise, val_fraction and seed",
            )
        require(
            saved["stage_lengths"][:-1] == self.timeline.lengths[:-1],
            "cannot resume: this max_epochs changes the lengths of the earlier stages; use "
            f"{saved['stage_lengths'][-1]}, as the checkpoint did",
        )
        progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        if progress["current"]["completed"] < progress["current"]["processed"]:
            # Saved on an epoch's last batch, Lightning would skip that epoch's end, where methods update their state.
            progress["is_last_batch"] = False
        self.bank.clear()
        self.bank.update(saved["bank"])
        self.started_stage, self._saved_plateau = saved["stage"], saved["plateau"]
