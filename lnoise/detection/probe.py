"""A linear classifier on features, from the labels and from the classes' names.

Each sample's score comes from the other samples alone, so the scores show how far either source can be trusted.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from lnoise.detection.minimise import evenly, minimise
from lnoise.detection.points import Rows, in_parts, parts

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


class Ridge:
    """Regression of N x C `targets` on N x D `points`, weighted by `say`. Leaving a sample out has a closed form."""

    def __init__(self, points: Rows, targets: Rows, say: Tensor) -> None:
        self._points, self._targets, self._say = points, targets, say
        products: Any = 0
        for rows in parts(len(say)):
            padded = pad(points(rows), (0, 1), value=1.0)
            products += (padded * say[rows, None]).T @ torch.cat([padded, targets(rows)], 1)
        self._strengths, self._axes = torch.linalg.eigh(products[:, : len(products)])
        self._totals = self._axes.T @ products[:, len(products) :]
        tried = evenly(len(say), MAX_FITTED)
        turned, wanted = self._turned(tried), targets(tried)

        def error(penalty: float) -> float:
            return float(say[tried] @ self._misses(turned, wanted, say[tried], penalty).square().sum(1))

        self._penalty = min(PENALTIES, key=error)

    def _turned(self, rows: Tensor) -> Tensor:
        return pad(self._points(rows), (0, 1), value=1.0) @ self._axes

    def _inverse(self, penalty: float) -> Tensor:
        return 1 / (self._strengths.clamp(min=0) + penalty)

    def _misses(self, turned: Tensor, wanted: Tensor, say: Tensor, penalty: float) -> Tensor:
        """How far each sample's targets are above what the others predict for it."""
        inverse = self._inverse(penalty)
        leverage = say * (turned.square() @ inverse)
        return torch.addmm(wanted, turned, self._totals * inverse[:, None], alpha=-1).div_(1 - leverage[:, None])

    @property
    def weights(self) -> Tensor:
        """(D + 1) x C, with the bias last."""
        return self._axes @ (self._totals * self._inverse(self._penalty)[:, None])

    def held_out(self, rows: Tensor, left_out: Tensor) -> Tensor:
        """The scores of each of `rows`, from a regression without the matching sample of `left_out`."""
        turned, wanted, say = self._turned(left_out), self._targets(left_out), self._say[left_out]
        misses = self._misses(turned, wanted, say, self._penalty)
        scores = wanted - misses
        other = rows != left_out
        scaled = self._turned(rows[other]) * self._inverse(self._penalty)
        influence = say[other] * (scaled * turned[other]).sum(1)
        scores[other] = scaled @ self._totals - influence[:, None] * misses[other]
        return scores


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
    ridge = Ridge(points.__getitem__, targets.__getitem__, say)
    sources = [Probe(ridge.weights, in_parts(lambda rows: ridge.held_out(rows, rows), len(say)))]
    if names is not None:
        sources.append(Probe(pad(names.T, (0, 0, 0, 1)), points @ names.T))
    # By the given labels, since `truth` came from like scores, and would flatter them.
    counts = torch.eye(truth.shape[1]).index_add_(1, labels, truth.T)
    shares, biases = weigh([source.scores for source in sources], labels, say, normalize(counts, p=1))
    weights, scores = (torch.stack(each, 2) @ shares for each in zip(*sources, strict=True))
    slopes = weights[:-1] / spread
    return Probe(torch.cat([slopes, (weights[-1] + biases - centre @ slopes)[None]]), scores + biases)
