"""Images that do not show what their class is called. Labels alone cannot tell, if all such images share one."""

import pandas as pd
import torch
from torch import Tensor

from lnoise.detection.beliefs import Beliefs
from lnoise.detection.neighbours import Neighbours
from lnoise.detection.points import Points, in_parts
from lnoise.detection.probe import MAX_FITTED

# An image's fit is its cosine to a name, as a share of this quantile of the class's. Over half may be off-topic.
NORM_QUANTILE = 0.75
# A name counts if that norm is this high, and a deviation above the other classes' images. SigLIP 2 gives a fitting
# name 0.1 to 0.15.
TELLING_COSINE = 0.09
# At this fit an image is as likely off-topic as not, and the odds change e-fold within the width.
POOR_FIT = 0.38
FIT_WIDTH = 0.04
GOOD_FIT = 0.7
COMPANIONS = 10
# A name that fits poorly in so much of its class may be the one at fault. Above the first share, or in a small class,
# it only raises suspicion, and above the second it is ignored.
MANY_STRAYS = 0.25
TOO_MANY_STRAYS = 0.6
SMALL_CLASS = 20
SUSPICION = 0.9


def with_names(beliefs: Beliefs, points: Points, neighbours: Neighbours, names: Tensor) -> Beliefs:
    """Doubt an image's likeliest class if its name fits poorly: for another whose name fits well, or else for none."""
    likeliest = beliefs.likeliest
    cosines = in_parts(lambda rows: (points.unit(rows) @ names.T).gather(1, beliefs.classes[rows]), len(points))
    own = cosines.gather(1, beliefs.inside.argmax(1, keepdim=True))[:, 0]
    norms = _norms(own, likeliest, points, names)
    fit = (own / norms[likeliest]).nan_to_num(1)
    # Within a cluster of strays, the others speak against one that happens to fit a little.
    fit = fit.minimum((fit + fit[neighbours.closest(COMPANIONS).rows].mean(1)) / 2)
    best, column = (cosines / norms[beliefs.classes]).nan_to_num(0).max(1)
    doubt = ((POOR_FIT - fit) / FIT_WIDTH).sigmoid() * norms[likeliest].isfinite()
    sizes = likeliest.bincount()[likeliest]
    strays = likeliest.bincount(doubt)[likeliest] / sizes
    doubt = (doubt * SUSPICION).where((strays > MANY_STRAYS) | (sizes < SMALL_CLASS), doubt) * (
        strays < TOO_MANY_STRAYS
    )
    return beliefs.moved(doubt, column.where(best > GOOD_FIT, -1))


def _norms(own: Tensor, classes: Tensor, points: Points, names: Tensor) -> Tensor:
    """C: the cosine of a good example of each class to its name. NaN where the name says nothing."""
    quantiles = pd.Series(own.numpy()).groupby(classes.numpy()).quantile(NORM_QUANTILE).reindex(range(len(names)))
    norms = torch.tensor(quantiles.to_numpy(), dtype=own.dtype)
    rows = torch.arange(min(len(points), MAX_FITTED))
    others = (points.unit(rows) @ names.T).scatter_(1, classes[rows, None], torch.nan)
    usual = others.nanmean(0)
    spread = (others - usual).square().nanmean(0).sqrt()
    return norms.where(norms > (usual + spread).clamp(min=TELLING_COSINE), torch.nan)
