"""The base of every method: the hooks that it may override, and what it may use. Its parts do the work."""

import inspect
import math
from abc import ABC
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lnoise.callbacks import SelectionMetrics, Stages
from lnoise.callbacks.phase import Phases, missing_callbacks
from lnoise.callbacks.termination import Termination
from lnoise.core import ranks, seeds
from lnoise.core.bank import Bank
from lnoise.core.batch import Batch
from lnoise.core.feed import Feed
from lnoise.core.lightning_internals import datamodule_of
from lnoise.core.timeline import Timeline
from lnoise.core.view import View
from lnoise.detection.health import Health
from lnoise.detection.verdicts import from_beliefs, suspicion
from lnoise.errors import require_range
from lnoise.methods.base import saving
from lnoise.methods.base.builder import Builder
from lnoise.methods.base.embedding import Embedding
from lnoise.methods.base.evaluation import Evaluation
from lnoise.methods.base.fitting import Fitting
from lnoise.methods.base.optimisation import Optimisation
from lnoise.methods.base.record import SampleRecord
from lnoise.networks.build import NetworkCallable, members_of, named_class
from lnoise.networks.predictor import Prediction
from lnoise.report.sections import Section
from lnoise.storage import allowed, specs
from lnoise.storage.checkpoint import decode_task, encode_task, require_whole


class Method(LightningModule, ABC):
    """A way to train on noisy labels.

    A subclass defines `loss` or `step`.

    Args:
        optimizer: Any optimiser class, such as SGD. By default Adam; Muon for FastCNN; AdamW for fine-tuning.
        lr_scheduler: Any scheduler class. By default LinearDecay; LinearToZero for FastCNN; WarmCosine for fine-tuning.
        network: CNN7, FastCNN, a timm name such as resnet18, torchvision/NAME, or a class or function that takes the
            class count. From Python, also a ready-made module. It gets pixels in [0, 1]. In Triage, by default frozen
            SigLIP 2 for photos and FastCNN for small images; in the others a pretrained ConvNeXt-Atto, and CNN7.
        pretrained: Whether a network given by name starts from published weights, and so is fine-tuned. By default it
            does on photos, and where the name has a weights tag, as resnet18.a1_in1k has.
        freeze: True trains only a last layer on a pretrained network's features, and false all of it. With either,
            the default network for photos is SigLIP 2.
        num_classes: The number of classes. By default it comes from the data.
        balance: Weigh each image by the inverse of its class's size, so that every class counts alike.
    """

    network: nn.Module
    feed: Feed
    network_count = 1
    # The default network for small images, in place of the recipe's.
    small_image_network: type[nn.Module] | None = None
    # Whether, on photos, the network is frozen unless the user has chosen one or an optimiser.
    freezes_by_default = False
    # The method that this one equals in its first phase, and whose checkpoints it can resume from.
    continues: str | None = None
    # Whether `step` does the same throughout an epoch, writes the bank in place and never waits for the device. On a
    # GPU its steps are then replayed as a CUDA graph. A subclass has to say so again.
    replayable = False

    def __init__(
        self,
        optimizer: OptimizerCallable | None = None,
        lr_scheduler: LRSchedulerCallable | None = None,
        *,
        network: NetworkCallable | str | None = None,
        pretrained: bool | None = None,
        freeze: bool | None = None,
        num_classes: int | None = None,
        balance: bool = False,
    ) -> None:
        super().__init__()
        if type(self).loss is Method.loss and type(self).step is Method.step:
            raise TypeError(f"{type(self).__name__} is abstract: a method defines `loss` or `step`")
        require_range("num_classes", num_classes, 2)
        allowed.trust(type(self))
        network = named_class(network)
        self.hparams.update(specs.constructor_arguments(inspect.currentframe(), Method))
        self.hparams["network"] = specs.describe(network)
        self.seed = int(torch.randint(2**31, ()))
        self.balance = balance
        self.bank = Bank()
        self.timeline = Timeline([1])
        self.batch_number = 0
        # Known once a fit has ended. A caution says what is wrong with relying on these weights.
        self.calibration: dict[str, Tensor] | None = None
        self.health: Health | None = None
        self.caution: str | None = None

        self.builder = Builder(self, network, pretrained, freeze, num_classes)
        self.embedding = Embedding(self)
        self.optimisation = Optimisation(self, optimizer, lr_scheduler)
        self.sample_record = SampleRecord(self.bank)
        self.fitting = Fitting(self)
        self.evaluation = Evaluation(self)
        self._own_callbacks: dict[type[Callback], Callback] = {}

    # What a method may override.

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The loss of a batch from its N x C logits, for a method with one pass through one network."""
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

    def adapt_network(self, network: nn.Module) -> None:
        """Change a newly built network in place, for a method that needs its own last layer."""

    def make_scheduler(self, optimizer: Optimizer) -> LRScheduler:
        """The schedule of the stage that is starting."""
        return self.optimisation.usual_scheduler(optimizer)

    def on_stage_start(self) -> None:
        """Allocate state in the bank. The network, optimiser and schedule are fresh."""

    def on_epoch_trained(self) -> None:
        """Update state from a whole epoch, before it is saved."""

    def on_stage_end(self) -> None:
        """Take what is needed from a stage's trained network."""

    @property
    def is_solved(self) -> bool:
        """Whether the weights are worked out at the start, calibrated, and only scored by the steps."""
        return False

    def is_starved(self) -> bool:
        """Whether the selection has left nothing to learn from."""
        return self.sample_record.selects and not self.sample_record.kept[self.feed.index].any()

    def rejects(self, beliefs: Tensor, labels: Tensor) -> Tensor:
        """Which of N samples the table of label issues calls wrong, from N x C probabilities over the run."""
        return suspicion(beliefs, labels) > 0.5

    def verdicts(self, feeds: list[Feed], labels: Tensor) -> pd.DataFrame:
        """A row of the table of label issues for each sample of the training input, whose parts are `feeds`."""
        beliefs = torch.cat([self.evaluation.beliefs(feed) for feed in feeds])
        return from_beliefs(beliefs, labels, self.rejects(beliefs, labels), self.classes)

    def findings(self) -> dict[str, Any]:
        """Entries for `summary.json`."""
        return {}

    def report_sections(self) -> list[Section]:
        """Figures for `report.html`."""
        return []

    # What a method may use.

    @property
    def classes(self) -> list[str]:
        return self.builder.task.classes

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def members(self) -> list[nn.Module]:
        """Each network by itself."""
        return members_of(self.network)

    @property
    def stage(self) -> int:
        return self.timeline.locate(self.current_epoch)[0]

    @property
    def in_final_stage(self) -> bool:
        return self.stage == self.timeline.final_stage

    @property
    def epoch(self) -> int:
        """The epoch within this stage, from 0."""
        return self.timeline.locate(self.current_epoch)[1]

    @property
    def epochs(self) -> int:
        """The length of this stage."""
        return self.timeline.lengths[self.stage]

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.feed.index) / self.feed.batch_size)

    @property
    def given_labels(self) -> Tensor:
        """The given label at each sample index."""
        return self.fitting.given_labels

    @property
    def rng(self) -> np.random.Generator:
        """This step's random numbers, the same on every rank."""
        return self.fitting.rng

    def generator(self, *keys: int) -> np.random.Generator:
        """Random numbers that depend on `keys` and the seed alone: the same on every rank and after a resume."""
        return seeds.generator(self.seed, seeds.METHOD, *keys)

    def member_logits(self, batch: Batch) -> Tensor:
        """Networks x N x C. Their mean is observed."""
        logits = torch.stack([batch.through(member) for member in self.members])
        self.observe(batch, logits.mean(0))
        return logits

    def observe(self, batch: Batch, logits: Tensor, weights: Tensor | None = None) -> None:
        """Record N x C logits, for the table of label issues."""
        self.sample_record.observe(batch, logits, weights)

    def keep(self, batch: Batch, kept: Tensor) -> None:
        """Record which samples train with their given label, for the metrics of the selection."""
        self.sample_record.keep(batch, kept)

    def sit_out(self, *networks: nn.Module) -> None:
        """Leave these networks' weights and optimiser state as they are in this step."""
        self.optimisation.idle.update(networks)

    def as_batch(self, index: Tensor) -> Batch:
        """Any training samples, without their images."""
        index = index.to(self.device)
        return Batch(
            torch.empty(0), self.given_labels[index], index, self.builder.autocast_to, self.fitting.class_weights
        )

    def view_of(self, index: Tensor, number: int) -> Batch:
        """Any training samples in another of this epoch's augmented views. The loader's is number 0."""
        images = self.feed.views(ranks.own(index), (self.current_epoch, number))
        return replace(self.as_batch(index), images=self.builder.as_input(images))

    def logits_of(self, feed: Feed, network: nn.Module | None = None, index: Tensor | None = None) -> Tensor:
        """N x C, for the evaluation view of each sample of `feed`, or of `index`. The network is left as it was."""
        return self.evaluation.logits(feed, network, index)

    def forward(self, images: Tensor) -> Tensor:
        """N x C logits for N x 3 x H x W pixels in [0, 1]."""
        self.builder.build()
        return self.network(images)

    # What a DataModule of photos asks.

    @property
    def view(self) -> View | None:
        return self.builder.task.view

    def photo_size(self) -> int | None:
        return self.builder.photo_size

    # Lightning's hooks.

    def configure_callbacks(self) -> list[Callback]:
        wanted: Phases = {Stages: {}, SelectionMetrics: {}, Termination: {}, **self.phases()}
        return missing_callbacks(wanted, self.trainer, self._own_callbacks)

    def configure_optimizers(self) -> Any:
        return self.optimisation.configure()

    def setup(self, stage: str) -> None:
        ranks.follow(self.trainer)
        self.builder.keep_features_in(getattr(datamodule_of(self.trainer), "cache_dir", None))
        if stage == "fit":
            self.fitting.setup()
        else:
            self.evaluation.setup(stage)

    def teardown(self, stage: str) -> None:
        self.embedding.restore_images()
        self.fitting.follow_network()

    def on_fit_start(self) -> None:
        self.fitting.start()

    def on_train_start(self) -> None:
        self.calibration = self.health = self.caution = None
        self.optimisation.restore_plateau()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        self.fitting.begin_step(batch_idx)
        whole = self.builder.whole_batch(batch, self.trainer.train_dataloader, batch_idx)
        return self.fitting.loss(self.embedding.with_features(whole))

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        self.optimisation.spare_idle_networks()

    def on_train_epoch_end(self) -> None:
        self.fitting.end_epoch()

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.evaluation.step("val", self.trainer.val_dataloaders, batch, batch_idx, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.evaluation.step("test", self.trainer.test_dataloaders, batch, batch_idx, dataloader_idx)

    def on_validation_epoch_end(self) -> None:
        self.evaluation.end()

    def on_test_epoch_end(self) -> None:
        self.evaluation.end()

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Prediction:
        return self.evaluation.predict(batch, is_first=batch_idx == dataloader_idx == 0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saving.save(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saving.load(self, checkpoint)

    def get_extra_state(self) -> Tensor:
        return encode_task(self.builder.task)

    def set_extra_state(self, state: Tensor) -> None:
        self.builder.restore(decode_task(state))

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        if isinstance(checkpoint_path, str | Path) and Path(checkpoint_path).is_file():
            require_whole(Path(checkpoint_path))
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
