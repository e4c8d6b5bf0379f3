"""Each sample's nearest neighbours, and the samples that are copies of one another."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from usearch.index import Index

from lnoise.detection.minimise import evenly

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


def centred(features: Tensor, max_dimensions: int) -> Tensor:
    """N x D as unit vectors about the mean direction, on the leading principal axes if D is too large."""
    points = normalize(features)
    points -= points.mean(0)
    if points.shape[1] > max_dimensions:
        sample = points[evenly(len(points), 20_000)]
        if len(sample) < sample.shape[1]:
            points = points @ torch.linalg.svd(sample, full_matrices=False).Vh[:max_dimensions].T
        else:
            points = points @ torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -max_dimensions:]
    return normalize(points)


def nearest(features: Tensor, count: int = NEIGHBOURS) -> Neighbours:
    """Of N x D features. Approximate, by a navigable graph on 8-bit vectors, so the time grows about linearly."""
    points = centred(features, SEARCH_DIMENSIONS).numpy()
    count = min(count, len(features) - 1)
    own = torch.arange(len(points))
    index = Index(ndim=points.shape[1], metric="cos", dtype="i8", expansion_add=48, expansion_search=48)
    # On one thread the graph is the same in every run. Input sorted by class would leave it badly linked.
    order = evenly(len(points), len(points)).numpy()
    index.add(order, points[order], threads=1)

    def search(queries: Tensor) -> tuple[Tensor, Tensor]:
        # A single query would come back in another form.
        asked = np.append(queries.numpy(), 0)
        found: Any = index.search(points[asked], count + 1, threads=torch.get_num_threads())
        missing = (np.arange(count + 1) >= found.counts[:, None]) | (found.keys == asked[:, None])
        cosines = torch.from_numpy(np.where(missing, -1, 1 - found.distances))
        rows = torch.from_numpy(np.where(missing, (asked[:, None] + 1) % len(points), found.keys.astype(np.int64)))
        places = cosines.argsort(dim=1, descending=True, stable=True)[:-1, :count]
        return rows.gather(1, places), cosines.gather(1, places)

    rows, cosines = search(own)
    originals = _originals(rows, 1 - cosines)
    is_copy = originals != own
    if len(crowded := own[~is_copy & (is_copy[rows].sum(1) > count // 4)]):
        index.remove(own[is_copy].numpy())
        rows[crowded], cosines[crowded] = search(crowded)
    return Neighbours(rows, cosines, originals)


def _originals(rows: Tensor, distances: Tensor) -> Tensor:
    # Encoders differ in how close unrelated images lie, so the limit is relative to a usual neighbourhood.
    limit = (COPY_SHARE * distances[:, : NEIGHBOURS // 3][:, -1].median()).clamp(1e-4, COPY_DISTANCE)
    own = torch.arange(len(rows))
    first = rows.where(distances <= limit, own[:, None]).amin(1).minimum(own)
    while not first.equal(first[first]):
        first = first[first]
    return first
