"""What the other samples say about each sample's class. None of it depends on the sample's own label."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lnoise.detection.neighbours import Neighbours
from lnoise.detection.probe import ridge, weigh

CLOSENESS = 10


def probe_scores(points: Tensor, labels: Tensor, weights: Tensor, num_classes: int, by_names: Tensor | None) -> Tensor:
    """N x C, of a regression on the labels. The N x C scores `by_names` join in as far as they fit those too."""
    targets = points.new_zeros(len(labels), num_classes).scatter_(1, labels[:, None], 1.0)
    scores = ridge(points, targets, weights).scores
    if by_names is None:
        return scores
    shares = weigh([scores, by_names], labels, weights, torch.eye(num_classes))[0].clamp(min=0)
    joint = shares[0] * scores + shares[1] * by_names
    joint -= joint.mean(1, keepdim=True)
    return joint.mul_(scores.std() / joint.std().clamp(min=1e-12))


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
