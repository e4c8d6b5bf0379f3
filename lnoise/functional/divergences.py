"""Entropies and divergences along the last dimension, in float32, with 0 log 0 = 0.

Inputs of ... x C give a result of ..., as N x C gives N.
"""

import math

import torch
from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.float().log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * logits.float().log_softmax(-1)).sum(-1)


def jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    """The divergence between two distributions in bits, so from 0 to 1."""
    p = p.float()
    q = q.float()
    middle = (p + q) / 2
    nats = (torch.xlogy(p, p) + torch.xlogy(q, q)) / 2 - torch.xlogy(middle, middle)
    return (nats.sum(-1) / math.log(2)).clamp(0, 1)


def symmetric_kl(first_logits: Tensor, second_logits: Tensor) -> Tensor:
    """KL(p || q) + KL(q || p)."""
    log_p = first_logits.float().log_softmax(-1)
    log_q = second_logits.float().log_softmax(-1)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1)
