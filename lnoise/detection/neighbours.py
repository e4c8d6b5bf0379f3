"""Each sample's nearest neighbours, and the samples that are copies of one another."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from usearch.index import Index

from lnoise.detection.points import Points, in_parts, parts

NEIGHBOURS = 30
SEARCH_DIMENSIONS = 192
COPY_DISTANCE = 0.08
COPY_SHARE = 0.12


class Neighbours(NamedTuple):
    """N x k rows and their cosines, nearest first, and for each row the first that shows the same picture.

    A row is not its own neighbour, and an original's neighbours are mostly originals.
    """

    rows: Tensor
    cosines: Tensor
    originals: Tensor

    def closest(self, count: int) -> "Neighbours":
        return Neighbours(self.rows[:, :count], self.cosines[:, :count], self.originals)

    def in_input_order(self, points: Points) -> "Neighbours":
        order, places = points.order, points.places
        return Neighbours(order[self.rows[places]], self.cosines[places], order[self.originals[places]])


def nearest(points: Points) -> Neighbours:
    """Approximate, by a navigable graph on 8-bit vectors, so the time grows about linearly."""
    centred = points.centred(SEARCH_DIMENSIONS)
    size = len(points)
    count = min(NEIGHBOURS, size - 1)
    own = torch.arange(size)
    index = Index(ndim=centred(own[:1]).shape[1], metric="cos", dtype="i8", expansion_add=48, expansion_search=48)
    for part in parts(size):
        # On one thread the graph is the same in every run.
        index.add(part.numpy(), centred(part).numpy(), threads=1)

    def search(queries: Tensor) -> tuple[Tensor, Tensor]:
        # A single query would come back in another form.
        asked = np.append(queries.numpy(), 0)
        vectors = centred(torch.from_numpy(asked)).numpy()
        found: Any = index.search(vectors, count + 1, threads=torch.get_num_threads())
        missing = (np.arange(count + 1) >= found.counts[:, None]) | (found.keys == asked[:, None])
        cosines = torch.from_numpy(np.where(missing, -1, 1 - found.distances))
        rows = torch.from_numpy(np.where(missing, (asked[:, None] + 1) % size, found.keys.astype(np.int64)))
        places = cosines.argsort(dim=1, descending=True, stable=True)[:-1, :count]
        return rows.gather(1, places), cosines.gather(1, places)

    rows, cosines = in_parts(search, size)
    originals = _originals(rows, 1 - cosines)
    is_copy = originals != own
    if len(crowded := own[~is_copy & (is_copy[rows].sum(1) > count // 4)]):
        index.remove(own[is_copy].numpy())
        rows[crowded], cosines[crowded] = in_parts(lambda part: search(crowded[part]), len(crowded))
    return Neighbours(rows, cosines, originals)


def _originals(rows: Tensor, distances: Tensor) -> Tensor:
    # Encoders differ in how close unrelated images lie, so the limit is relative to a usual neighbourhood.
    limit = (COPY_SHARE * distances[:, : NEIGHBOURS // 3][:, -1].median()).clamp(1e-4, COPY_DISTANCE)
    own = torch.arange(len(rows))
    first = rows.where(distances <= limit, own[:, None]).amin(1).minimum(own)
    while not first.equal(first[first]):
        first = first[first]
    return first
