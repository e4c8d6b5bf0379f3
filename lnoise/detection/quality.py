"""Blank, dark, blurry and tiny images, each judged against the set's own norm."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from lnoise.core.feed import Feed
from lnoise.detection import verdicts

# In pixel values: so small a range is the rounding of one colour.
BLANK_RANGE = 4 / 255
# An image has a flaw if its measure is below this share of the set's median.
SHARE_OF_NORM = {"tiny": 0.35, "dark": 0.3, "blurry": 0.3}
IMAGES_AT_ONCE = 64


def measures(images: Tensor) -> Tensor:
    """N x 3, of N x C x H x W pixels: their range, the brightness of their light parts, and their sharpness."""
    extent = (images.amax((2, 3)) - images.amin((2, 3))).amax(1)
    grey = images.mean(1, keepdim=True)
    parts = avg_pool2d(images.amax(1, keepdim=True), max(1, min(grey.shape[2:]) // 16))
    fine, coarse = _bends(grey), _bends(avg_pool2d(grey, 4, ceil_mode=True))
    return torch.stack([extent, parts.amax((1, 2, 3)), fine / coarse.clamp(min=1e-6)], 1)


def _bends(grey: Tensor) -> Tensor:
    """The strength of the second differences. The strongest count most, so one sharp part is enough."""
    return torch.cat([grey.diff(2, axis).flatten(1) for axis in (2, 3)], 1).square().norm(dim=1).sqrt()


def with_flaws(judged: pd.DataFrame, feeds: list[Feed]) -> pd.DataFrame:
    """`judged` has a row for each sample of `feeds`. Of the flaws, only blankness drops an image."""
    batches = ((feed, index) for feed in feeds for index in feed.index.split(IMAGES_AT_ONCE))
    rows = [
        torch.cat([measures(feed.pixels(index)).cpu(), feed.short_sides(index)[:, None]], 1) for feed, index in batches
    ]
    found = pd.DataFrame(torch.cat(rows).numpy(), judged.index, ["range", "dark", "blurry", "tiny"])
    # In a class such as "night" or "empty", that is the norm.
    norms = found.groupby(judged["given_label"]).transform("median").clip(upper=found.median(), axis=1)
    is_low = [found[flaw] < share * norms[flaw] for flaw, share in SHARE_OF_NORM.items()]
    flaws = np.select(is_low, list(SHARE_OF_NORM), "")
    is_blank = (found["range"] <= BLANK_RANGE) & (norms["range"] > BLANK_RANGE)
    # A poor image may look off-topic for that alone.
    judged = judged.assign(
        verdict=judged["verdict"].mask((judged["verdict"] == "out_of_set") & (flaws != ""), "suspect")
    )
    return verdicts.ruled_out(verdicts.with_reason(judged, flaws), is_blank.to_numpy(), "blank")
