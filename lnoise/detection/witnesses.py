"""What the other samples say about each sample's class. None of it depends on the label of the sample or of a copy."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lnoise.detection.neighbours import Neighbours
from lnoise.detection.points import Points, Rows, parts
from lnoise.detection.probe import MAX_FITTED, Ridge, weigh

CLOSENESS = 10
VOTE_FLOOR = 0.02


class Witnesses:
    """The `labels` of `points`, each with its `say`. Every method takes N rows.

    Args:
        centred: The points as the regression is to see them.
        names: The C x D features of the classes' names.
    """

    def __init__(
        self,
        points: Points,
        centred: Rows,
        neighbours: Neighbours,
        labels: Tensor,
        say: Tensor,
        names: Tensor | None,
    ) -> None:
        self.points = points
        self.centred = centred
        self.neighbours = neighbours
        self.labels = labels
        # Copies do not vouch for one another, so only the first has a say.
        self.say = say * (neighbours.originals == torch.arange(len(labels)))
        self.names = names
        self._marked = torch.eye(int(labels.max()) + 1)

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge(self.centred, lambda rows: self._marked[self.labels[rows]], self.say)

    def _sources(self, rows: Tensor) -> list[Tensor]:
        by_labels = self._ridge.held_out(rows, self.neighbours.originals[rows])
        return [by_labels] if self.names is None else [by_labels, self.points.about_mean(rows) @ self.names.T]

    @cached_property
    def _shares(self) -> Tensor:
        rows = torch.arange(min(len(self.labels), MAX_FITTED))
        sources = self._sources(rows)
        shares = weigh(sources, self.labels[rows], self.say[rows], self._marked)[0].clamp(min=0)
        joint = torch.stack(sources, 2) @ shares
        return shares * sources[0].std() / (joint - joint.mean(1, keepdim=True)).std().clamp(min=1e-12)

    def scores(self, rows: Tensor) -> Tensor:
        """N x C, of a regression on the labels. The classes' names join in as far as they fit those too."""
        sources = self._sources(rows)
        if self.names is None:
            return sources[0]
        joint = sources[0].mul_(self._shares[0]).addcmul_(sources[1], self._shares[1])
        return joint.sub_(joint.mean(1, keepdim=True))

    def votes(self, rows: Tensor, by_distance: bool) -> Tensor:
        """N x C: each label's share among the neighbours."""
        originals = self.neighbours.originals[rows]
        near = self.neighbours.rows[originals]
        say = self.say[near]
        if by_distance:
            say *= (self.neighbours.cosines[originals] * CLOSENESS).softmax(1) + 1e-6
        counts = say.new_zeros(len(rows), len(self._marked)).scatter_add_(1, self.labels[near], say)
        return counts.div_(counts.sum(1, keepdim=True) + 1e-12)

    def log_votes(self, rows: Tensor) -> Tensor:
        return self.votes(rows, by_distance=True).add_(VOTE_FLOOR).log_()

    @cached_property
    def _centres(self) -> Tensor:
        centres = torch.zeros(len(self._marked), self.points.unit(torch.arange(1)).shape[1])
        for rows in parts(len(self.labels)):
            centres.index_add_(0, self.labels[rows], self.points.unit(rows) * self.say[rows, None])
        return centres

    def likeness(self, rows: Tensor, scores: Tensor) -> Tensor:
        """N: each sample's cosine to the centres of the classes that its `scores` favour, itself left out."""
        originals = self.neighbours.originals[rows]
        labels, say = self.labels[originals, None], self.say[originals, None]
        lengths = self._centres.norm(dim=1)[labels]
        cosines = self.points.unit(originals) @ normalize(self._centres).T
        own = cosines.gather(1, labels) * lengths
        without = (own - say) / (lengths**2 - 2 * say * own + say**2).clamp(min=1e-6).sqrt()
        return (cosines.scatter_(1, labels, without.clamp(-1, 1)) * (scores * CLOSENESS).softmax(1)).sum(1)
