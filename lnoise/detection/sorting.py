"""From features and given labels to each sample's probability of each true class, and of none."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lnoise.detection import witnesses
from lnoise.detection.neighbours import NEIGHBOURS, Neighbours, centred, nearest
from lnoise.detection.noise_model import Assumptions, fit_noise, plateau
from lnoise.errors import require

MAX_CLASSES = 2000
MAX_ENTRIES = 500_000_000
PROBE_DIMENSIONS = 1024
ROUNDS = 3
MINORITY_DOUBT = 3
MAX_RESEMBLANCE = 0.3
PROBABILITY_FLOOR = 0.01
# Too few others could speak for an image of a smaller class.
MIN_CLASS_SIZE = 3


def require_sortable(samples: int, classes: int) -> None:
    require(classes <= MAX_CLASSES, f"the audit and Triage take up to {MAX_CLASSES:,} classes, not {classes:,}")
    require(
        samples * classes <= MAX_ENTRIES,
        f"samples x classes is {samples * classes:,}, above the limit of {MAX_ENTRIES:,} for the audit and Triage",
    )


def sort_by_probabilities(probabilities: Tensor, labels: Tensor) -> Tensor:
    """As `sort_samples`, from another model's N x C out-of-sample probabilities alone."""
    log_p = _logarithm(probabilities)
    evidence = log_p[:, :, None], torch.stack([-(probabilities * log_p).sum(1), -log_p.amax(1)], 1), labels
    # With one witness, there is no accord to say whether a confusion is the labels' or its own.
    assumed = Assumptions(MAX_RESEMBLANCE / 2 * plateau(log_p, labels))
    found = fit_noise(*evidence, assumed).posterior(*evidence)
    is_judged = labels.bincount()[labels, None] >= MIN_CLASS_SIZE
    return found.where(is_judged, one_hot(labels, found.shape[1]))


def _logarithm(probabilities: Tensor) -> Tensor:
    """A model's smallest probabilities say little, and may be 0."""
    return (probabilities + PROBABILITY_FLOOR / probabilities.shape[1]).log()


def sort_samples(
    features: Tensor,
    labels: Tensor,
    num_classes: int,
    neighbours: Neighbours | None = None,
    probabilities: Tensor | None = None,
    names: Tensor | None = None,
) -> Tensor:
    """N x (C + 1) probabilities from N x D features, all on the CPU. The last column is that of being out of set.

    Another model's N x C `probabilities` are a further witness, and so are the C x D features of the classes' `names`.
    """
    result = one_hot(labels, num_classes + 1).float()
    present, labels, counts = labels.unique(return_inverse=True, return_counts=True)
    if len(present) < 2 or counts.max() < MIN_CLASS_SIZE:
        return result
    classes = len(present)
    rows, cosines, originals = neighbours or nearest(features)
    # Copies do not vouch for one another: only the first is a witness, and what is found for it holds for all.
    is_original = (originals == torch.arange(len(labels))).float()
    count = max(3, min(NEIGHBOURS, len(labels) // classes // 2))
    neighbours = Neighbours(rows[:, :count], cosines[:, :count], originals)
    points = centred(features, PROBE_DIMENSIONS)
    shares = witnesses.votes(neighbours, labels, is_original, classes, by_distance=False)
    mixedness = -shares.square().sum(1)
    support = shares.gather(1, labels[:, None])[:, 0]
    # Otherwise a class that is often taken for one other starts out as half of each, and may stay so.
    support *= (support / shares.amax(1).clamp(min=1e-6)) ** MINORITY_DOUBT
    trust = support / support.new_full((classes,), 0.01).scatter_reduce(0, labels, support, "amax")[labels]
    del shares
    further = [] if probabilities is None else [_logarithm(probabilities[:, present])]
    by_names = None if names is None else normalize(features) @ names[present].T
    by_names = None if by_names is None else by_names - by_names.mean(0)
    # Each round gives more say to the labels that have held up.
    for _ in range(ROUNDS):
        weights = (trust + 0.01) * is_original
        scores = witnesses.probe_scores(points, labels, weights, classes, by_names)[originals]
        votes = witnesses.votes(neighbours, labels, weights, classes, by_distance=True)[originals]
        signs = [
            mixedness[originals],
            -witnesses.likeness(features, scores, labels, weights)[originals],
            -scores.amax(1),
        ]
        # Where the witnesses differ, classes overlap in these features, and confusions may be theirs.
        accord = float((scores.argmax(1) == votes.argmax(1)).float().mean())
        assumed = Assumptions(MAX_RESEMBLANCE * min(1, max(0, (accord - 0.8) * 10)))
        evidence = torch.stack([scores, votes.add_(0.02).log_(), *further], 2), torch.stack(signs, 1), labels
        del scores, votes
        found = fit_noise(*evidence, assumed).posterior(*evidence)
        trust = found.gather(1, labels[:, None])[:, 0]
    columns = torch.cat([present, present.new_tensor([num_classes])])
    result[:, columns] = found.where(counts[labels, None] >= MIN_CLASS_SIZE, result[:, columns])
    return result
