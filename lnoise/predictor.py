"""Predictions, with "none of these" for an image unlike those that the model was trained on."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lnoise.networks.heads import head_of, tapping_input

NEIGHBOURS = 3
REFUSED_SHARE = 0.05


class Prediction(NamedTuple):
    probabilities: Tensor
    none_of_these: Tensor


class LogitsAndFeatures(nn.Module):
    """A network's logits, followed in each row by the features that they come from."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        with tapping_input(head_of(self.network)) as taken:
            logits = self.network(images)
        return torch.cat([logits, taken[-1].detach() if taken else logits], dim=1)


def similarities(features: Tensor, known: Tensor, skip: int = 0) -> Tensor:
    """Each image's cosine similarity to its nearest known images, leaving out the `skip` nearest of all."""
    with torch.autocast(features.device.type, enabled=False):
        cosines = normalize(features.float()) @ known.float().T
    return cosines.topk(min(NEIGHBOURS + skip, len(known))).values[:, skip:].mean(1)


def calibrate(known: Tensor, held_out: Tensor) -> dict[str, Tensor]:
    """From the features of well-labelled images: a threshold that about 5% of new images like them fall below."""
    known = normalize(known)
    scores = similarities(held_out, known) if len(held_out) >= 20 else similarities(known, known, skip=1)
    return {"known": known.half().cpu(), "threshold": scores.quantile(REFUSED_SHARE, interpolation="lower").cpu()}


class Predictor(nn.Module):
    """From pixels in [0, 1] to class probabilities, and whether each image fits no class. This is what is exported."""

    known: Tensor
    threshold: Tensor

    def __init__(self, network: nn.Module, calibration: dict[str, Tensor] | None) -> None:
        super().__init__()
        self.network, self.is_calibrated = network, calibration is not None
        device = next(network.parameters()).device
        for name, value in (calibration or {}).items():
            self.register_buffer(name, value.to(device, torch.float32))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if not self.is_calibrated:
            probabilities = self.network(images).float().softmax(1)
            return probabilities, torch.zeros_like(probabilities[:, 0], dtype=torch.bool)
        with tapping_input(head_of(self.network)) as taken:
            logits = self.network(images)
        return logits.float().softmax(1), similarities(taken[-1] if taken else logits, self.known) < self.threshold
