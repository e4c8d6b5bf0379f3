"""The course of a fit: its data, and each stage, epoch and step."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lnoise.core import hardware, lightning_internals, ranks, seeds
from lnoise.core.batch import Batch
from lnoise.core.feed import Feed, feed_of
from lnoise.core.figures import log_figures
from lnoise.core.sync_norm import SyncNorm
from lnoise.core.timeline import Timeline
from lnoise.detection import health
from lnoise.errors import require

if TYPE_CHECKING:
    from lnoise.methods.base import Method


class Fitting:
    """What a method's training hooks do.

    Attributes:
        started_stage: The stage whose state is in the bank; None before the first.
        fingerprint: Checksums of the training data.
        takeover: A callback's step, in the place of the method's.
        after_epoch: Run between an epoch's last metric and its checkpoints, where Lightning has no hook.
    """

    def __init__(self, method: "Method") -> None:
        self.method = method
        self.started_stage: int | None = None
        self.fingerprint: dict[str, int] = {}
        self.takeover: Callable[[Batch], Tensor] | None = None
        self.after_epoch: list[Callable[[], None]] = []

    @property
    def has_started(self) -> bool:
        """Whether there is training to carry on from."""
        return self.started_stage is not None

    @cached_property
    def validation_feed(self) -> Feed | None:
        loader = lightning_internals.validation_loader(self.method.trainer)
        return None if loader is None else feed_of(loader)

    @cached_property
    def given_labels(self) -> Tensor:
        return self.method.feed.labels.to(self.method.device)

    @cached_property
    def class_weights(self) -> Tensor | None:
        """Their mean over the training set is 1."""
        method = self.method
        if not method.balance:
            return None
        sizes = method.feed.labels[method.feed.index].cpu().bincount(minlength=method.num_classes)
        return (sizes.sum() / (sizes > 0).sum() / sizes).nan_to_num(posinf=1).to(method.device)

    @cached_property
    def rng(self) -> np.random.Generator:
        method = self.method
        return seeds.generator(method.seed, seeds.BATCH, method.current_epoch, method.batch_number)

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    def setup(self) -> None:
        method = self.method
        trainer = method.trainer
        lightning_internals.replace_batchnorm_sync(trainer, SyncNorm())
        self._forget("validation_feed", "given_labels", "class_weights")
        method.feed = feed = feed_of(lightning_internals.training_loader(trainer))
        feed.to(trainer.strategy.root_device)
        self.fingerprint = feed.fingerprint()
        method.seed, of_first_rank = trainer.strategy.broadcast((method.seed, self.fingerprint))
        require(of_first_rank == self.fingerprint, "the ranks have different data; give each the same files and seed")
        method.builder.adopt(feed)
        method.builder.choose_layout(feed.read(feed.index[:1]))
        method.bank.size = len(feed.labels)
        epochs = self._final_epochs()
        method.timeline = Timeline([*method.earlier_stages(epochs), epochs])
        if trainer.current_epoch == 0:
            self.started_stage = None
        self.takeover = None
        self.after_epoch = []

    def _final_epochs(self) -> int:
        """`max_epochs` is the length of the final stage. `max_steps` alone is a budget for all stages together."""
        method = self.method
        trainer = method.trainer
        if trainer.max_epochs is not None and trainer.max_epochs >= 0:
            return max(1, trainer.max_epochs)
        if trainer.max_steps < 0:
            return method.builder.recipe.epochs
        limit = trainer.limit_train_batches
        batches = method.batches_per_epoch
        batches = max(1, min(batches, limit) if isinstance(limit, int) else int(batches * limit))
        budget = math.ceil(trainer.max_steps / math.ceil(batches / trainer.accumulate_grad_batches))
        fitting = (epochs for epochs in range(budget, 0, -1) if epochs + sum(method.earlier_stages(epochs)) <= budget)
        return next(fitting, 1)

    def start(self) -> None:
        self.follow_network()
        self.method.embedding.replace_images()
        self._seed_next_epoch()
        if self.method.device.type == "cpu":
            hardware.keep_freed_memory()

    def follow_network(self) -> None:
        """Take the bank and the data to the network's device. After a fit, that is the CPU."""
        device = self.method.device
        self.method.bank.move(device)
        self._forget("given_labels", "class_weights")
        for feed in (getattr(self.method, "feed", None), vars(self).get("validation_feed")):
            if feed is not None:
                feed.to(device)

    def begin_stage(self) -> None:
        method = self.method
        is_first = not self.has_started
        self.started_stage = method.stage
        if is_first:
            method.bank.clear()
        else:
            method.builder.restart(method.stage)
            method.trainer.strategy.setup_optimizers(method.trainer)
        method.embedding.standardise()
        method.sample_record.begin_stage(method.num_classes)
        with method.bank.starting_stage():
            method.on_stage_start()

    def begin_step(self, batch_number: int) -> None:
        method = self.method
        # Now and then, since a look at the loss waits for the device.
        if (batch_number + 1) % health.STEPS_BETWEEN_CHECKS == 0:
            health.require_finite(method.epoch, method.sample_record.loss_total)
        seeds.seed_torch(method.device, method.seed, seeds.STEP, method.current_epoch, batch_number, ranks.rank())
        method.batch_number = batch_number
        method.optimisation.idle = set()
        self._forget("rng")

    def loss(self, batch: Batch) -> Tensor:
        method = self.method
        # Only the networks run in low precision.
        with torch.autocast(method.device.type, enabled=False):
            loss = (self.takeover or method.step)(replace(batch, class_weights=self.class_weights))
        method.sample_record.add_loss(loss, len(batch))
        return method.optimisation.with_idle_networks(loss)

    def end_epoch(self) -> None:
        method = self.method
        val_loss = method.trainer.callback_metrics.get("val_loss", torch.zeros(()))
        health.require_finite(method.epoch, method.sample_record.loss_total, val_loss, network=method.network)
        method.on_epoch_trained()
        if method.epoch == method.epochs - 1:
            method.on_stage_end()
        log_figures(method, method.sample_record.end_epoch(method.feed.index, method.current_epoch + 1))
        method.optimisation.step_plateau()
        for hook in self.after_epoch:
            hook()
        self._seed_next_epoch()

    def _seed_next_epoch(self) -> None:
        # A user's DataLoader shuffles with the global generator.
        method = self.method
        done = method.sample_record.epochs_done if self.has_started else 0
        seeds.seed_torch(method.device, method.seed, seeds.EPOCH, done, ranks.rank())
