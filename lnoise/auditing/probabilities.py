"""A user's own `pred_probs`, as cleanlab takes them."""

import os
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lnoise.core.feed import Labelled
from lnoise.core.labels import name_of
from lnoise.core.samples import Samples
from lnoise.errors import InputError, require

# Enough for probabilities that were rounded, or computed in half precision.
SUM_TOLERANCE = 0.05


def loaded(given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    try:
        return np.load(given, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read pred_probs from {given}, which must be an .npy file: {error}") from error


def probabilities_of(given: Any, samples: Samples[Labelled]) -> Tensor:
    """N x C for `samples.rows`, from a row for each image of the input or for each of its training images."""
    values = np.asarray(given)
    classes = samples.classes
    positions = samples.rows["index"].to_numpy()
    rows = len(samples.train.labels)
    well_shaped = values.shape in ((rows, len(classes)), (len(positions), len(classes))) and values.dtype.kind in "biuf"
    require(well_shaped, f"pred_probs has shape {values.shape}, not {rows} images x {len(classes)} classes, of numbers")
    values = values[positions if len(values) == rows else positions.argsort().argsort()].astype(np.float32)
    for row in np.flatnonzero(~((values >= 0).all(1) & (abs(values.sum(1) - 1) <= SUM_TOLERANCE)))[:1]:
        require(
            False, f"row {positions[row]} of pred_probs is not probabilities that sum to 1; apply softmax to logits"
        )
    columns = sorted(classes, key=int) if all(map(str.isdecimal, classes)) else classes
    if isinstance(given, pd.DataFrame) and {*map(name_of, given.columns)} == {*classes}:
        columns = [name_of(name) for name in given.columns]
    return torch.from_numpy(np.ascontiguousarray(values[:, pd.Index(columns).get_indexer(classes)]))
