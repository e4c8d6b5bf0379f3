"""Passes in which nothing is learnt: validation, test, prediction, and scoring a whole feed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor, nn

from lnoise.core import ranks
from lnoise.core.batch import Batch, evaluating
from lnoise.core.feed import Feed, require_labels
from lnoise.core.figures import log_figures
from lnoise.core.lightning_internals import datamodule_of
from lnoise.detection.scores import Scores
from lnoise.networks.build import EachMember
from lnoise.networks.features import LogitsAndFeatures
from lnoise.networks.predictor import Prediction, Predictor

if TYPE_CHECKING:
    from lnoise.methods.base import Method


class Evaluation:
    def __init__(self, method: "Method") -> None:
        self.method = method
        self._scores: dict[str, Scores] = {}
        self._final_logits: dict[Feed, Tensor] | None = None

    @torch.no_grad()
    def logits(self, feed: Feed, network: nn.Module | None = None, index: Tensor | None = None) -> Tensor:
        """The outputs of `network`, by default the method's, for each sample of `feed` or of `index`."""
        builder = self.method.builder
        network = self.method.network if network is None else network
        ranks.share_buffers(network)
        with evaluating(network):
            batches = (
                Batch(builder.as_input(images), part, part, builder.autocast_to)
                for part, images in feed.batches(feed.index if index is None else index)
            )
            return torch.cat([batch.through(network) for batch in batches])

    def logits_and_features(self, feed: Feed, index: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """N x C and N x D."""
        outputs = self.logits(feed, LogitsAndFeatures(self.method.network), index)
        return LogitsAndFeatures.split(outputs, self.method.num_classes)

    def score(self, feed: Feed) -> Scores:
        return self.scores_of(self.logits(feed, self._each_member()), feed)

    def scores_of(self, logits: Tensor, feed: Feed) -> Scores:
        scores = Scores(self.method.num_classes, self.method.device)
        scores.add(logits, feed.labels[feed.index].to(self.method.device))
        return scores

    def _each_member(self) -> nn.Module:
        return EachMember(self.method.members) if self.method.network_count > 1 else self.method.network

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
            known[feed] = self.logits(feed)
        return known[feed]

    def beliefs(self, feed: Feed) -> Tensor:
        """N x C probabilities: the final model's, averaged with every epoch's if the feed was trained on.

        A network learns wrong labels late, so the average still shows them after it has memorised them.
        """
        total = self.final_logits(feed).softmax(1)
        if feed is self.method.feed and self.method.fitting.has_started:
            total += self.method.sample_record.belief[feed.index]
        return total / total.sum(1, keepdim=True)

    # What Lightning's hooks do.

    def setup(self, stage: str) -> None:
        builder = self.method.builder
        if builder.is_built:
            return
        datamodule = datamodule_of(self.method.trainer)
        if stage != "predict" and hasattr(datamodule, "train_set"):
            builder.adopt(datamodule.train_set)
        elif self.method.classes and datamodule is None:
            builder.build()

    def step(self, prefix: str, loaders: Any, own_batch: Any, batch_number: int, loader_number: int) -> Tensor:
        """2 x N: the whole batch's labels, and its predictions."""
        method = self.method
        loader = loaders[loader_number] if isinstance(loaders, list | tuple) else loaders
        feed = loader.dataset if isinstance(loader.dataset, Feed) else None
        if batch_number == 0 and feed is not None:
            method.builder.task.adopt_classes(feed)
        batch = method.builder.whole_batch(own_batch, loader, batch_number)
        if feed is None:
            require_labels(batch.labels.cpu().numpy(), method.num_classes, f"{prefix} batch {batch_number}")
        if loader_number:
            prefix = f"{prefix}_{loader_number if feed is None else feed.name}"
        if batch_number == 0:
            self._scores[prefix] = Scores(method.num_classes, method.device)
        logits = batch.through(self._each_member())
        self._scores[prefix].add(logits, batch.labels)
        return torch.stack([batch.labels, (logits.mean(1) if logits.ndim == 3 else logits).argmax(1)])

    def end(self) -> None:
        for prefix, scores in self._scores.items():
            log_figures(self.method, scores.summary(prefix))
        self._scores = {}

    def predict(self, own_batch: Any, is_first: bool) -> Prediction:
        """Class probabilities for this rank's images, and which of them fit no class."""
        method = self.method
        if is_first and method.caution:
            rank_zero_warn(method.caution)
        images = own_batch if isinstance(own_batch, Tensor) else own_batch[0]
        method.builder.choose_layout(images)
        return Prediction(*Predictor(method.network, method.calibration)(images))
