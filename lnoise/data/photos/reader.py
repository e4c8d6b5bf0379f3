"""From an origin to photos that can be read, through the cache."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from lightning.pytorch.utilities import rank_zero_warn

from lnoise.core.view import View
from lnoise.data.photos import levels
from lnoise.data.photos.cache import Cache
from lnoise.data.photos.origins import Origin
from lnoise.data.photos.store import Photos
from lnoise.errors import require
from lnoise.storage.files import cache_folder


def default_workers() -> int:
    return min(16, os.cpu_count() or 1)


@dataclass
class PhotoReader:
    """The fields are the options of a DataModule of photos."""

    min_crop_area: float | None = None
    cache: bool = True
    cache_dir: Path = field(default_factory=cache_folder)
    workers: int = field(default_factory=default_workers)

    def photos(self, origin: Origin, view: View, training: np.ndarray | None = None) -> Photos:
        cache = Cache(origin, view.short_side, self.cache_dir, self.cache, self.workers)
        if cache.unreadable:
            position, reason = min(cache.unreadable.items())
            example = f"{origin.path(position) or f'item {position}'}: {reason}"
            require(
                len(cache.unreadable) < origin.is_wanted.sum(), f"none of the images can be read, such as {example}"
            )
            rank_zero_warn(f"{len(cache.unreadable)} unreadable images are left out, such as {example}")
        if not (view.levels or view.scales_each_image):
            records = cache.records if training is None else cache.records[training]
            view = replace(view, levels=levels.common(records["low"], records["high"]))
        return Photos(cache, view, self.min_crop_area, self.workers)
