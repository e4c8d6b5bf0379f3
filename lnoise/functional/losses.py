"""Losses that methods share, or that are of use by themselves."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from lnoise.functional.divergences import soft_cross_entropy
from lnoise.functional.selection import masked_mean


def sample_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's cross-entropy."""
    return cross_entropy(logits.float(), labels, reduction="none")


def two_group_loss(logits: Tensor, labels: Tensor, discarded: Tensor, discard_weight: float) -> Tensor:
    """InsCorr's Eq. 2: a weighted sum of the mean losses of the kept and of the discarded samples."""
    losses = sample_losses(logits, labels)
    return (1 - discard_weight) * masked_mean(losses, ~discarded) + discard_weight * masked_mean(losses, discarded)


def soft_label_losses(logits: Tensor, labels: Tensor, soft_labels: Tensor, soft_weight: float) -> Tensor:
    """Each sample's (1 - w) L_CE + w L_Soft, where row c of `soft_labels` is the soft label of class c."""
    soft = soft_cross_entropy(logits, soft_labels[labels])
    return (1 - soft_weight) * sample_losses(logits, labels) + soft_weight * soft
