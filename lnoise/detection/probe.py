"""A linear classifier on features, from the labels and from the classes' names.

Each sample's score comes from the other samples alone, so the scores show how far either source can be trusted.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from lnoise.detection.minimise import evenly, minimise

PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
MAX_FITTED = 10_000
# The deviations of the priors on a source's weight, for scores of deviation 1, and on a class's bias.
USUAL_WEIGHT = 2.0
USUAL_BIAS = 0.5
USUAL_STRAY_LOG_ODDS = -3.0
LEAST_SHARPNESS = 0.1


class Probe(NamedTuple):
    """`weights` are (D + 1) x C, with the bias last, and `scores` are N x C."""

    weights: Tensor
    scores: Tensor


def ridge(points: Tensor, targets: Tensor, say: Tensor) -> Probe:
    """Regression of N x C `targets` on N x D `points`, weighted by `say`. Leaving a sample out has a closed form."""
    points = pad(points, (0, 1), value=1.0)
    strengths, axes = torch.linalg.eigh((points * say[:, None]).T @ points)
    points = points @ axes
    totals = (points * say[:, None]).T @ targets

    def left_out(penalty: float, rows: Tensor | slice) -> Probe:
        inverse = 1 / (strengths.clamp(min=0) + penalty)
        leverage = (say[rows] * (points[rows].square() @ inverse))[:, None]
        weights = totals * inverse[:, None]
        scores = (points[rows] @ weights).addcmul_(leverage, targets[rows], value=-1)
        return Probe(axes @ weights, scores.div_(1 - leverage))

    def error(penalty: float) -> float:
        return float(say[tried] @ (left_out(penalty, tried).scores - targets[tried]).square().sum(1))

    tried = evenly(len(points), MAX_FITTED)
    return left_out(min(PENALTIES, key=error), slice(None))


def weigh(sources: list[Tensor], labels: Tensor, say: Tensor, flips: Tensor) -> tuple[Tensor, Tensor]:
    """A weight for each source of N x C scores, and C biases, with which their sum is the true class's logits.

    `flips` is C x C: for each true class, the chance of each of the given `labels`.
    """
    rows = evenly(len(labels), MAX_FITTED)
    scores = torch.stack([source[rows] - source[rows].mean(1, keepdim=True) for source in sources], 2)
    spread = scores.std((0, 1)).clamp(min=1e-6)
    scores /= spread
    chances = flips.T[labels[rows]]
    classes = len(flips)
    values = [torch.zeros(shape, requires_grad=True) for shape in (len(sources), classes, ())]
    weights, biases, stray = values

    def loss() -> Tensor:
        # A share of the labels may have nothing to do with their images, and must not blunt the others' logits.
        p = ((USUAL_WEIGHT * scores @ weights + USUAL_BIAS * biases).softmax(1) * chances).sum(1)
        p = p.lerp(torch.tensor(1 / classes), (USUAL_STRAY_LOG_ODDS + 2 * stray).sigmoid())
        return (sum(value.square().sum() for value in values) / 2 - say[rows] @ p.log()) / len(rows)

    minimise(loss, values)
    return USUAL_WEIGHT * weights.detach() / spread, USUAL_BIAS * biases.detach()


def sharpness(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor that calibrates N x C held-out logits for the true classes, though some `labels` are wrong."""
    factor = weigh([logits], labels, torch.ones(len(labels)), torch.eye(logits.shape[1]))[0][0]
    return factor.clamp(LEAST_SHARPNESS, 1 / LEAST_SHARPNESS)


def classifier(features: Tensor, labels: Tensor, truth: Tensor, names: Tensor | None) -> Probe:
    """Calibrated logits from N x D `features`, which have the N x C probabilities `truth` of being of each class.

    `names` are the C x D features of the classes' names. A row of `truth` that sums to less than 1 counts for less.
    """
    centre = features.mean(0)
    spread = (features - centre).norm(dim=1).mean().clamp(min=1e-6)
    points = (features - centre) / spread
    say = truth.sum(1)
    targets = truth / say[:, None].clamp(min=1e-6)
    sources = [ridge(points, targets, say)]
    if names is not None:
        sources.append(Probe(pad(names.T, (0, 0, 0, 1)), points @ names.T))
    # By the given labels, since `truth` came from like scores, and would flatter them.
    counts = torch.eye(truth.shape[1]).index_add_(1, labels, truth.T)
    shares, biases = weigh([source.scores for source in sources], labels, say, normalize(counts, p=1))
    weights, scores = (torch.stack(parts, 2) @ shares for parts in zip(*sources, strict=True))
    slopes = weights[:-1] / spread
    return Probe(torch.cat([slopes, (weights[-1] + biases - centre @ slopes)[None]]), scores + biases)
