"""How well the evidence can judge each class, found out before anything is judged by it."""

from typing import NamedTuple

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from lnoise.detection.beliefs import Beliefs
from lnoise.detection.points import Rows, parts

# Too few others could speak for an image of a smaller class.
MIN_CLASS_SIZE = 3
# In standard errors: how far a class's scores, and those of all classes together, must stand out from chance.
CLASS_EVIDENCE = 2.5
OVERALL_EVIDENCE = 4.0
# Two labels are one class if each one's images have this share of the other's score, and they differ by no more.
SAME_SCORE = 0.85
SAME_EVIDENCE = 1.5


class Competence(NamedTuple):
    """For each class: whether its labels have to do with the scores, and a number shared with those like it."""

    is_judged: Tensor
    groups: Tensor


def competence(scores_of: Rows, labels: Tensor) -> Competence:
    """From held-out N x C scores in which every label has had the same say."""
    sizes = labels.bincount().float()
    sums, squares = torch.zeros(2, len(sizes), len(sizes))
    for rows in parts(len(labels)):
        scores = scores_of(rows)
        sums.index_add_(0, labels[rows], scores)
        squares.index_add_(0, labels[rows], scores.square())
    usual = sums.sum(0) / len(labels)
    spread = (squares.sum(0) / len(labels) - usual.square()).clamp(min=1e-12).sqrt()
    # For each label, how far its images' mean score for each class is above the usual.
    leads = sums / sizes[:, None] - usual
    evidence = leads.diag() / spread * (sizes / (1 - sizes / len(labels))).sqrt()
    has_signal = evidence.sum() / len(sizes) ** 0.5 > OVERALL_EVIDENCE
    is_judged = has_signal & (evidence > CLASS_EVIDENCE) & (sizes >= MIN_CLASS_SIZE)

    # For each label and class, the square of the standard error of that mean.
    errors = (squares / sizes[:, None] - (leads + usual).square()).clamp(min=1e-12) / sizes[:, None]
    apart = (leads.diag() - leads) / (errors.diag() + errors).sqrt()
    # Both ways at once, so that it does not matter if one of two labels is noisier.
    shared = (leads / leads.diag()).clamp(min=0)
    is_like = ((shared * shared.T).sqrt() > SAME_SCORE) & ((apart + apart.T) / 2 < SAME_EVIDENCE) & is_judged
    groups = connected_components((is_like & is_like.T).numpy(), directed=False)[1]
    return Competence(is_judged, torch.from_numpy(groups).long())


def recall(beliefs: Beliefs, guesses: Tensor, num_classes: int) -> Tensor:
    """C: the share of each class's images that the N `guesses`, made without labels, are believed to get right."""
    right = beliefs.inside * (beliefs.classes == guesses[:, None])
    found, total = (beliefs.classes.flatten().bincount(part.flatten(), num_classes) for part in (right, beliefs.inside))
    return (found / total.clamp(min=1e-6)).float()
