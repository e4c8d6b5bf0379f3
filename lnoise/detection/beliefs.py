"""Each sample's probabilities, kept for its few plausible classes alone."""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_CANDIDATES = 12


def candidates(scores: Tensor, labels: Tensor) -> Tensor:
    """N x K classes: the given label, then the others that have the highest of N x C scores."""
    return scores.scatter(1, labels[:, None], torch.inf).topk(min(MAX_CANDIDATES, scores.shape[1])).indices


class Beliefs(NamedTuple):
    """N x K `classes`, of which the first is the given label, and the N x (K + 1) `chances` of those and of none."""

    classes: Tensor
    chances: Tensor

    @staticmethod
    def of(truth: Tensor, labels: Tensor) -> "Beliefs":
        """From N x (C + 1) probabilities of every class and, last, of none."""
        classes = candidates(truth[:, :-1], labels)
        chances = torch.cat([truth.gather(1, classes), truth[:, -1:]], 1)
        return Beliefs(classes, chances / chances.sum(1, keepdim=True))

    def dense(self, num_classes: int) -> Tensor:
        """The way back."""
        inside = self.chances.new_zeros(len(self.classes), num_classes).scatter_add_(1, self.classes, self.inside)
        return torch.cat([inside, self.chances[:, -1:]], 1)

    @property
    def inside(self) -> Tensor:
        return self.chances[:, :-1]

    @property
    def wrong(self) -> Tensor:
        """The chance that the given label is."""
        return self.chances[:, 1:].sum(1).clamp(max=1)

    @property
    def likeliest(self) -> Tensor:
        return self.classes.gather(1, self.inside.argmax(1, keepdim=True))[:, 0]

    def at(self, rows: Tensor | slice) -> "Beliefs":
        return Beliefs(self.classes[rows], self.chances[rows])

    def blended(self, other: "Beliefs", share: float) -> "Beliefs":
        """With a `share` of the `other`, which has the same classes in each row, in any order."""
        places = other.classes.argsort(1).gather(1, self.classes.argsort(1).argsort(1))
        chances = torch.cat([other.chances.gather(1, places), other.chances[:, -1:]], 1)
        return Beliefs(self.classes, self.chances.lerp(chances, share))

    def moved(self, share: Tensor, column: Tensor | int) -> "Beliefs":
        """With each row's `share` of belief given to one `column` of its chances."""
        chances = self.chances * (1 - share.float()[:, None])
        chances[torch.arange(len(share), device=share.device), column] += share
        return Beliefs(self.classes, chances)
