"""The family of methods that leave out the largest losses of each batch."""

from abc import abstractmethod
from typing import Any, Literal

import torch
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.detection.sorting import require_sortable, sort_samples
from lnoise.detection.verdicts import suspicion
from lnoise.errors import require, require_range
from lnoise.functional.losses import sample_losses
from lnoise.functional.schedules import default_ramp_epochs, linear_drop_rate
from lnoise.functional.selection import masked_mean, small_loss
from lnoise.methods.base import Method
from lnoise.networks.class_names import name_features
from lnoise.storage.checkpoint import SavedRun


class SmallLoss(Method):
    """Each network learns from the samples on which the next has small losses. A single network teaches itself."""

    # For `CorrectionSwitch`: the epochs until the drop rate is reached, and whether discarded images are perturbed.
    ramp_epochs = 0
    corrects_images = True

    @abstractmethod
    def drop_rate(self) -> float:
        """D(e), the share of a batch to leave out in this epoch."""

    def step(self, batch: Batch) -> Tensor:
        losses = [sample_losses(logits, batch.labels) for logits in self.member_logits(batch)]
        return self.exchange(batch, losses, [small_loss(own, self.drop_rate()) for own in losses])

    def exchange(self, batch: Batch, losses: list[Tensor], kept: list[Tensor]) -> Tensor:
        """The sum of each network's mean loss on the samples that its peer has kept."""
        self.keep(batch, kept[-1])
        return torch.stack([masked_mean(own, kept[number - 1]) for number, own in enumerate(losses)]).sum()

    def rejects(self, beliefs: Tensor, labels: Tensor) -> Tensor:
        return ~small_loss(suspicion(beliefs, labels), self.drop_rate())


class NeedsRate(Method):
    """A method that has to be told how many samples are wrong.

    Args:
        noise_rate: r, the share of wrong samples, or auto for the audit's estimate. By default, the share that the
            injected noise is expected to corrupt.
    """

    def __init__(self, noise_rate: float | Literal["auto"] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._estimates_rate = isinstance(noise_rate, str)
        require(noise_rate == "auto" or not self._estimates_rate, f"noise_rate is a number or auto, not {noise_rate!r}")
        self._noise_rate = None if isinstance(noise_rate, str) else noise_rate
        require_range("noise_rate", self._noise_rate, 0, 1)

    @property
    def noise_rate(self) -> float:
        rate = self.feed.noise_rate if self._noise_rate is None else self._noise_rate
        require(
            rate is not None,
            f"{type(self).__name__} needs --model.noise_rate, the share of wrong labels from 0 to 1, or auto",
        )
        assert rate is not None
        return rate

    def findings(self) -> dict[str, Any]:
        return {"assumed_noise_rate": self.noise_rate}

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self._estimates_rate and (self._noise_rate is None or not self.fitting.has_started):
            self._noise_rate = self.trainer.strategy.broadcast(self._share_that_an_audit_flags())
        rank_zero_info(f"{type(self).__name__} assumes a noise rate of {self.noise_rate:.3f}")

    def _share_that_an_audit_flags(self) -> float:
        feed = self.feed
        require_sortable(len(feed.index), self.num_classes)
        encoder = self.embedding.encoder()
        features = self.embedding.features(encoder, feed)
        labels = feed.labels[feed.index].cpu()
        names = name_features(encoder, self.classes, None, self.device)
        found = sort_samples(features, labels, self.num_classes, names=names)
        require(found.reliability.isfinite().any(), "an audit cannot judge this data, so give `noise_rate` as a number")
        return float((found.beliefs.wrong > 0.5).float().mean())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self._estimates_rate:
            SavedRun(checkpoint).estimated_noise_rate = self._noise_rate

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self._estimates_rate:
            self._noise_rate = SavedRun(checkpoint).estimated_noise_rate


class KnownRate(NeedsRate, SmallLoss):
    """Small-loss selection with the drop rate rising linearly to the noise rate.

    Args:
        ramp_epochs: T_k, the epochs until that share is left out. By default a quarter of the run, up to 10.
    """

    def __init__(self, ramp_epochs: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("ramp_epochs", ramp_epochs)
        self._ramp_epochs = ramp_epochs

    @property
    def ramp_epochs(self) -> int:  # type: ignore[override]
        return default_ramp_epochs(self.epochs) if self._ramp_epochs is None else self._ramp_epochs

    def drop_rate(self) -> float:
        return linear_drop_rate(self.epoch, self.noise_rate, self.ramp_epochs)
