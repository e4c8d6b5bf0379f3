"""The labels of validation and test sets, which are judged to be reported and never changed."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from lnoise.core.feed import Labelled
from lnoise.core.samples import Samples
from lnoise.detection.judgement import judge
from lnoise.detection.points import Points
from lnoise.detection.sorting import Sorting, sort_samples

# So many training images bear witness, or as many as the set has if that is more.
WITNESSES = 10_000


def judge_held_out(
    samples: Samples[Labelled], others: list[Tensor], features: Tensor, found: Sorting, names: Tensor | None
) -> dict[str, pd.DataFrame]:
    """By split, from the `others`' features, with the help of the training images that were `found` to be clean."""
    if not others:
        return {}
    order = Points(features, samples.labels).order
    clean = order[found.beliefs.wrong[order] < 0.5]
    tables = {}
    for (split, part), own in zip(samples.others.items(), others, strict=True):
        rows = clean[: max(WITNESSES, len(own))]
        labels = torch.cat([samples.labels[rows], part.labels[part.index].cpu()])
        both = sort_samples(torch.cat([features[rows], own]), labels, len(samples.classes), None, names, len(rows))
        judged = slice(len(rows), None)
        alone = replace(both, beliefs=both.beliefs.at(judged), placeholders=both.placeholders[judged])
        tables[split] = judge(alone, [part], samples.classes).table
    return tables
