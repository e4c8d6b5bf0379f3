"""How far a step of training moves a pretrained network's features."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lnoise.networks.features import logits_and_features

TRIAL_RATE = 1e-5


@torch.enable_grad()
def drift_per_rate(network: nn.Module, images: Tensor) -> float:
    """How far Adam's first step on half of `images` moves the others' features, per unit of its learning rate.

    The distance is in units of the features' own spread. That step is the sign of the gradient.
    """
    trial = deepcopy(network).eval()
    learnt, watched = images[::2], images[1::2]
    logits = trial(learnt)
    cross_entropy(logits, torch.arange(len(logits), device=logits.device) % logits.shape[1]).backward()
    with torch.no_grad():
        before = logits_and_features(trial, watched)[1]
        for weight in trial.parameters():
            if weight.grad is not None:
                weight.sub_(weight.grad.sign(), alpha=TRIAL_RATE)
        moved = logits_and_features(trial, watched)[1] - before
    return float(moved.norm() / (before - before.mean(0)).norm()) / TRIAL_RATE
