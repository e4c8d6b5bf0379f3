"""Losses that methods share, or that are of use by themselves.

Logits are N x C and labels N. A loss of each sample is N, in float32.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.functional.divergences import soft_cross_entropy


def sample_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's cross-entropy."""
    return cross_entropy(logits.float(), labels, reduction="none")


def soft_label_losses(logits: Tensor, labels: Tensor, soft_labels: Tensor, soft_weight: float) -> Tensor:
    """Each sample's (1 - w) L_CE + w L_Soft, where row c of the C x C `soft_labels` is that of class c."""
    soft = soft_cross_entropy(logits, soft_labels[labels])
    return (1 - soft_weight) * sample_losses(logits, labels) + soft_weight * soft


def given_probability(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's p_y."""
    return (-sample_losses(logits, labels)).exp()


def generalised_cross_entropy(logits: Tensor, labels: Tensor, q: float) -> Tensor:
    """Each sample's (1 - p_y^q) / q. Taking the power of the logarithm keeps the gradient finite at p_y = 0."""
    return -(-q * sample_losses(logits, labels)).expm1() / q


def reverse_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's -A (1 - p_y), with ln 0 taken as A = ln 1e-4."""
    return -math.log(1e-4) * (1 - given_probability(logits, labels))


def normalised_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's ln p_y / sum_c ln p_c."""
    return sample_losses(logits, labels) / -logits.float().log_softmax(1).sum(1)


def asymmetric_generalised_cross_entropy(logits: Tensor, labels: Tensor, a: float, q: float) -> Tensor:
    """Each sample's ((a + 1)^q - (a + p_y)^q) / q."""
    return ((a + 1) ** q - (a + given_probability(logits, labels)) ** q) / q


def uniform_prior_penalty(logits: Tensor) -> Tensor:
    """One number: KL(uniform || the mean prediction). It keeps self-training from putting everything in one class."""
    count, num_classes = logits.shape
    return math.log(count / num_classes) - logits.float().log_softmax(1).logsumexp(0).mean()


def smoothed_labels(labels: Tensor, num_classes: int, smoothing: float) -> Tensor:
    """N x C: 1 - `smoothing` on the label, and the rest spread over the other classes."""
    targets = torch.full((len(labels), num_classes), smoothing / (num_classes - 1), device=labels.device)
    return targets.scatter(1, labels[:, None], 1 - smoothing)


def safe_smoothing(published: float, num_classes: int) -> float:
    """A published smoothing, lowered below ten classes so that the label stays the likeliest class."""
    return published * min(1, (1 - 1 / num_classes) / 0.9)
