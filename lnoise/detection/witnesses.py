"""What the other samples say about each sample's class. None of it depends on the sample's own label."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from lnoise.detection.neighbours import Neighbours
from lnoise.detection.noise_model import evenly

PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
CLOSENESS = 10


def probe_scores(points: Tensor, labels: Tensor, weights: Tensor, num_classes: int) -> Tensor:
    """N x C: weighted ridge regression on the labels, with each sample left out of its own fit, in closed form."""
    points = pad(points, (0, 1), value=1.0)
    strengths, axes = torch.linalg.eigh((points * weights[:, None]).T @ points)
    points = points @ axes
    totals = points.new_zeros(num_classes, points.shape[1]).index_add_(0, labels, points * weights[:, None]).T

    def left_out(penalty: float, rows: Tensor | slice) -> Tensor:
        inverse = 1 / (strengths.clamp(min=0) + penalty)
        leverage = (weights[rows] * (points[rows].square() @ inverse))[:, None]
        scores = points[rows] @ (totals * inverse[:, None])
        return scores.scatter_add_(1, labels[rows, None], -leverage).div_(1 - leverage)

    def error(penalty: float) -> float:
        scores = left_out(penalty, sample)
        return float(weights[sample] @ (scores.square().sum(1) - 2 * scores.gather(1, labels[sample, None])[:, 0]))

    sample = evenly(len(points), 10_000)
    return left_out(min(PENALTIES, key=error), slice(None))


def votes(neighbours: Neighbours, labels: Tensor, weights: Tensor, num_classes: int, by_distance: bool) -> Tensor:
    """N x C: each label's share among the neighbours."""
    say = weights[neighbours.rows]
    if by_distance:
        say = ((neighbours.cosines * CLOSENESS).softmax(1) + 1e-6) * say
    counts = say.new_zeros(len(labels), num_classes).scatter_add_(1, labels[neighbours.rows], say)
    return counts.div_(counts.sum(1, keepdim=True) + 1e-12)


def likeness(features: Tensor, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """N: each sample's cosine to the centres of the classes that the N x C `scores` favour, itself left out."""
    points = normalize(features)
    centres = points.new_zeros(scores.shape[1], points.shape[1]).index_add_(0, labels, points * weights[:, None])
    lengths = centres.norm(dim=1).clamp(min=1e-6)
    products = points @ centres.T
    own = products.gather(1, labels[:, None])[:, 0]
    without = (own - weights) / (lengths[labels] ** 2 - 2 * weights * own + weights**2).clamp(min=1e-6).sqrt()
    cosines = products.div_(lengths).scatter_(1, labels[:, None], without[:, None].clamp(-1, 1))
    return (cosines * (scores * CLOSENESS).softmax(1)).sum(1)
