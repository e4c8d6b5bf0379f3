"""The images that show one picture: put forward by their features or outlines, and confirmed by their pixels."""

from functools import partial

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from lnoise.core.feed import Feed
from lnoise.detection import alignment
from lnoise.detection.neighbours import Neighbours, nearest
from lnoise.detection.points import Points, Rows

TRIED_NEIGHBOURS = 3
# A neighbour is tried if it is within this share of the distance of the farthest, or its outline has this cosine.
STANDS_OUT = 0.65
LIKE_OUTLINE = 0.8
LEAST_CORRELATION = 0.9
# Above this, some part differs, as in two photos from a fixed camera.
WORST_PATCH = 0.3
# Simple drawings all align well. So a copy's mismatch must also be within this share of the square of that which a few
# far neighbours have.
MISMATCH_SHARE = 0.35
STRANGERS = 3
IMAGES_AT_ONCE = 64


def pictures(feeds: list[Feed], neighbours: Neighbours) -> Tensor:
    """A number for each sample of `feeds`, which copies share. `neighbours` are by an encoder's features."""
    count = len(neighbours.rows)
    greys = partial(_greys, feeds)
    outlines = torch.cat([alignment.outline(greys(rows)) for rows in torch.arange(count).split(IMAGES_AT_ONCE)])
    points = Points(outlines, torch.zeros(count, dtype=torch.long))
    by_outline = nearest(points).closest(1).in_input_order(points)
    # Outlines are blind to colour, so exact copies must be so by their features too.
    marks = torch.stack([points.identical[points.places], neighbours.originals], 1)
    same = marks.unique(dim=0, return_inverse=True)[1]

    own = torch.arange(count)[:, None]
    distances = 1 - neighbours.cosines
    tried = slice(TRIED_NEIGHBOURS)
    others = [
        neighbours.rows[:, tried].where(distances[:, tried] <= STANDS_OUT * distances[:, -1:], own),
        by_outline.rows.where(by_outline.cosines > LIKE_OUTLINE, own),
        neighbours.originals[:, None],
    ]
    pairs = torch.stack(torch.broadcast_tensors(own, torch.cat(others, 1)), 2).flatten(0, 1)
    # By their content, so that which of two is aligned to the other does not depend on the files' order.
    pairs = points.order[points.places[pairs].sort().values.unique(dim=0)]
    pairs = pairs[same[pairs[:, 0]] != same[pairs[:, 1]]]
    correlation, worst = _agreement(greys, pairs)
    is_close = (correlation > LEAST_CORRELATION) & (worst < WORST_PATCH)
    pairs, correlation = pairs[is_close], correlation[is_close]
    farthest = range(neighbours.rows.shape[1])[-STRANGERS:]
    strangers = (torch.stack([side, neighbours.rows[side, column]], 1) for side in pairs.T for column in farthest)
    usual = torch.stack([_agreement(greys, each)[0] for each in strangers]).amax(0)
    pairs = pairs[1 - correlation < MISMATCH_SHARE * (1 - usual) ** 2]

    first, second = same[pairs].T.numpy()
    links = coo_array((np.ones(len(pairs)), (first, second)), (count, count))
    return torch.from_numpy(connected_components(links, directed=False)[1])[same].long()


def _greys(feeds: list[Feed], rows: Tensor) -> Tensor:
    """Read anew each time, since millions would not fit in memory."""
    greys = torch.empty(len(rows), 1, alignment.SIDE, alignment.SIDE)
    for feed in feeds:
        if (is_here := (rows >= 0) & (rows < len(feed.index))).any():
            greys[is_here] = alignment.in_grey(feed.pixels(feed.index[rows[is_here]]).cpu())
        rows = rows - len(feed.index)
    return greys


def _agreement(greys: Rows, pairs: Tensor) -> Tensor:
    parts = pairs.split(IMAGES_AT_ONCE) if len(pairs) else ()
    found = [torch.stack(alignment.agreement(*map(greys, part.T))) for part in parts]
    return torch.cat([torch.empty(2, 0), *found], 1)
