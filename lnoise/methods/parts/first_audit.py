"""What frozen features say of the samples, before any step is taken."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor, nn
from torch.nn.functional import one_hot

from lnoise.core.feed import Feed
from lnoise.core.figures import log_figures
from lnoise.detection.judgement import judge
from lnoise.detection.probe import classifier
from lnoise.detection.sorting import sort_samples
from lnoise.errors import require
from lnoise.methods.base import Method
from lnoise.networks.class_names import name_features
from lnoise.networks.encoder import Encoder
from lnoise.networks.frozen import Frozen
from lnoise.networks.heads import head_of

TEACHER_TEMPERATURE = 3.0
# Below this accuracy the encoder does not know the domain, and from this many images a class a network can learn it.
KNOWN_DOMAIN = 0.85
ENOUGH_PER_CLASS = 50
FINE_TUNING_ADVICE = (
    "The encoder knows these images poorly, so fine-tuning is likely to pay: add --model.freeze false, "
    "or without a GPU --model.network convnext_atto.d2_in1k."
)


class FirstAudit:
    """Sorts the samples as `lnoise audit` does, and solves a pretrained network's last layer for what that finds.

    The features are the encoder's where the network is frozen or has a teacher, and otherwise the network's own.
    """

    def __init__(self, method: Method, teacher: bool | None, descriptions: Mapping[str, str] | None) -> None:
        self.method = method
        self.bank = method.bank
        self._teacher = teacher
        self._descriptions = descriptions
        self._of_audit: dict[str, Any] = {}

    @property
    def _encoder(self) -> Encoder | None:
        builder = self.method.builder
        is_taught = builder.is_pretrained and builder.task.is_photos if self._teacher is None else self._teacher
        return self.method.embedding.encoder() if builder.encoder or is_taught else None

    @property
    def is_possible(self) -> bool:
        return self.method.builder.is_pretrained or self._encoder is not None

    def names(self) -> Tensor | None:
        encoder = self._encoder
        require(encoder or not self._descriptions, "`descriptions` need a frozen network, or `teacher` set to true")
        return name_features(encoder, self.method.classes, self._descriptions, self.method.device) if encoder else None

    def run(self, sorts: bool) -> None:
        method = self.method
        builder = method.builder
        labels = method.feed.labels[method.feed.index].cpu()
        encoder, names = self._encoder, self.names()
        features = method.embedding.features(encoder, method.feed) if encoder else self._own_features()
        truth = one_hot(labels, method.num_classes + 1).float()
        if sorts:
            truth = sort_samples(features, labels, method.num_classes, names=names).beliefs.dense(method.num_classes)
            self._note("audit", truth)
        fitted = classifier(features, labels, truth[:, :-1], names)
        inside = 1 - truth[:, -1]
        self.bank["frozen_accuracy"] = (fitted.scores.softmax(1).amax(1) @ inside / inside.sum()).to(method.device)
        if encoder and not builder.encoder and encoder.name != builder.network_name:
            # The predictions of a teacher that does not know the domain would only hold the network back.
            if self.bank["frozen_accuracy"] >= KNOWN_DOMAIN:
                self._note("taught", (fitted.scores / TEACHER_TEMPERATURE).softmax(1))
            if not builder.is_pretrained:
                return
            fitted = classifier(self._own_features(), labels, truth[:, :-1], None)
        self.bank["first_head"] = fitted.weights.to(method.device)
        _set_head(method.members[0], self.bank["first_head"])

    def _own_features(self) -> Tensor:
        return self.method.evaluation.logits_and_features(self.method.feed)[1].cpu()

    def _note(self, name: str, rows: Tensor) -> None:
        self.bank.allocate(name, rows.shape[1])
        self.bank[name][self.method.feed.index.to(self.method.device)] = rows.to(self.method.device)

    def of_whole_input(self, feeds: list[Feed], labels: Tensor) -> pd.DataFrame:
        """For a frozen network: an audit's verdicts, the validation split included."""
        method = self.method
        encoder = method.builder.encoder
        assert encoder is not None
        features = torch.cat([method.embedding.features(encoder, feed) for feed in feeds])
        found = sort_samples(features, labels.cpu(), method.num_classes, names=self.names())
        table, self._of_audit = judge(found, feeds, method.classes)
        return table

    def return_to_start_if_better(self) -> None:
        """By the validation split, so that training never ends below the solved layer that it began with."""
        method = self.method
        validation = method.fitting.validation_feed
        if validation is None or "first_head" not in self.bank or method.is_solved:
            return
        weight = next(method.network.parameters())
        start = method.builder.fresh_network(method.stage).to(weight.device, weight.dtype)
        if isinstance(start, Frozen):
            start.standardise_by(method.feed.read(method.feed.index))
        _set_head(start, self.bank["first_head"])
        scores = method.evaluation.scores_of(method.logits_of(validation, start), validation)
        if scores.correct > method.evaluation.score(validation).correct:
            rank_zero_info("Training did not beat the frozen network on the validation split, so that one is kept.")
            method.members[0].load_state_dict(start.state_dict())
            log_figures(method, scores.summary("val"))

    def findings(self) -> dict[str, Any]:
        method = self.method
        if "frozen_accuracy" not in self.bank:
            return {}
        accuracy = float(self.bank["frozen_accuracy"])
        has_enough = len(method.feed.index) >= ENOUGH_PER_CLASS * method.num_classes
        would_pay = method.builder.encoder is not None and accuracy < KNOWN_DOMAIN and has_enough
        return (
            self._of_audit
            | {"estimated_frozen_accuracy": accuracy}
            | ({"advice": FINE_TUNING_ADVICE} if would_pay else {})
        )


@torch.no_grad()
def _set_head(network: nn.Module, weights: Tensor) -> None:
    """`weights` are (D + 1) x C. A last layer of another form, or without a bias, is left to be learnt."""
    head: Any = head_of(network)
    slopes, biases = weights[:-1].T, weights[-1]
    if isinstance(network, Frozen):
        slopes, biases = slopes * network.spread, biases + slopes @ network.centre
    if getattr(head, "bias", None) is not None and head.weight.numel() == slopes.numel():
        head.weight.copy_(slopes.reshape(head.weight.shape))
        head.bias.copy_(biases)
