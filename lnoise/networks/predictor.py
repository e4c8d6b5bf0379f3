"""Predictions, with "none of these" for an image unlike those that the model was trained on."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lnoise.core.feed import Feed
from lnoise.networks.features import logits_and_features

NEIGHBOURS = 3
# A known image is a copy if it is within this share of the distance of the tenth nearest.
USUAL_NEIGHBOUR = 10
COPY_SHARE = 0.5
REFUSED_SHARE = 0.05
KNOWN_IMAGES = 1000
KNOWN_PER_CLASS = 10
HELD_OUT_IMAGES = 300
FEWEST_HELD_OUT = 20

# From a feed and N of its sample indices to their N x C logits and N x D features.
Embed = Callable[[Feed, Tensor], tuple[Tensor, Tensor]]


class Prediction(NamedTuple):
    probabilities: Tensor
    none_of_these: Tensor


def calibrate(
    embed: Embed, train: Feed, validation: Feed | None, clean: pd.DataFrame, num_classes: int
) -> dict[str, Tensor] | None:
    """The features of some `known` images, and a `threshold` that about 5% of new images like them fall below.

    `clean` has the clean rows of the table of label issues. With too few of them, the result is None.
    """
    shuffled = clean.sort_values("index").sample(frac=1, random_state=0)
    per_class = max(KNOWN_PER_CLASS, KNOWN_IMAGES // num_classes)
    chosen = shuffled[shuffled["split"] == "train"].groupby("given_label").head(per_class)["index"]
    if len(chosen) < 2:
        return None
    known = normalize(embed(train, torch.tensor(chosen.tolist()))[1])
    held_out = known[:0] if validation is None else _fitting_a_class(embed, validation, train, clean)
    is_enough = len(held_out) >= FEWEST_HELD_OUT
    scores = _as_if_new(held_out if is_enough else known, known)
    return {"known": known.half().cpu(), "threshold": scores.quantile(REFUSED_SHARE, interpolation="lower").cpu()}


def _fitting_a_class(embed: Embed, validation: Feed, train: Feed, clean: pd.DataFrame) -> Tensor:
    """Validation labels are noisy too, so only the features of unflagged images that the model agrees with count."""
    index = validation.index
    if validation.is_split_from(train) and (rows := clean.loc[clean["split"] == "val", "index"].tolist()):
        index = torch.tensor(sorted(rows), device=index.device)
    index = index[:: len(index) // HELD_OUT_IMAGES + 1]
    logits, features = embed(validation, index)
    return features[logits.argmax(1) == validation.labels[index].to(logits.device)]


def _cosines(features: Tensor, known: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        return normalize(features.float()) @ known.float().T


def _similarities(cosines: Tensor) -> Tensor:
    """Each of N images' mean cosine to its nearest among K known ones."""
    return cosines.topk(min(NEIGHBOURS, cosines.shape[1])).values.mean(1)


def _as_if_new(features: Tensor, known: Tensor) -> Tensor:
    """The similarities of images that may be among the known, or have copies there, as new images will not."""
    cosines = _cosines(features, known)
    usual = cosines.topk(min(USUAL_NEIGHBOUR, len(known))).values[:, -1:]
    return _similarities(cosines.where(1 - cosines > COPY_SHARE * (1 - usual), usual))


class Predictor(nn.Module):
    """From pixels in [0, 1] to class probabilities, and whether each image fits no class. This is what is exported."""

    known: Tensor
    threshold: Tensor
    sharpness: Tensor

    def __init__(self, network: nn.Module, calibration: dict[str, Tensor] | None) -> None:
        super().__init__()
        self.network = network
        self.can_refuse = "known" in (calibration or {})
        device = next(network.parameters()).device
        for name, value in ({"sharpness": torch.ones(())} | (calibration or {})).items():
            self.register_buffer(name, value.to(device, torch.float32))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if not self.can_refuse:
            probabilities = (self.sharpness * self.network(images).float()).softmax(1)
            return probabilities, torch.zeros_like(probabilities[:, 0], dtype=torch.bool)
        logits, features = logits_and_features(self.network, images)
        return (self.sharpness * logits.float()).softmax(1), _similarities(
            _cosines(features, self.known)
        ) < self.threshold
