"""An audit's verdicts, and what it says of its own reach. A fit on frozen features gives the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from lnoise.core.feed import Feed, Labelled
from lnoise.core.intake import some
from lnoise.detection import verdicts
from lnoise.detection.quality import with_flaws
from lnoise.detection.sorting import Sorting

# Labels are changed only where at least this share of the class, and of all classes, is recognised.
RELIABLE = 0.7


class Judgement(NamedTuple):
    """A row for each sample, and entries for the summary."""

    table: pd.DataFrame
    findings: dict[str, Any]


def judge(found: Sorting, parts: Sequence[Labelled], classes: list[str]) -> Judgement:
    """`found` is of the samples of `parts`."""
    reliability = found.reliability
    may_change = reliability.clamp(max=reliability.nanmean()) >= RELIABLE
    labels = found.beliefs.classes[:, 0]
    table = verdicts.from_posterior(found.beliefs, classes, may_change)
    table = verdicts.withheld(table, reliability.isnan()[labels].numpy())
    if feeds := [part for part in parts if isinstance(part, Feed)]:
        table = verdicts.ruled_out(with_flaws(table, feeds), found.placeholders.numpy(), "a placeholder")

    present = labels.unique()
    unjudged = [classes[c] for c in present[reliability[present].isnan()].tolist()]
    unchanged = [classes[c] for c in present[~may_change[present] & reliability[present].isfinite()].tolist()]
    cautions = [
        f"{some([classes[c] for c in group])} cannot be told apart, and may be names for one class"
        for group in found.alike
    ]
    for names, problem in (
        (unjudged, "cannot be judged, for too few images or features that say nothing"),
        (unchanged, "can be judged only weakly"),
    ):
        subject = "this data" if len(names) == len(present) else some(names)
        cautions += [f"{subject} {problem}, so no label there is changed"] * bool(names)
    shares = [None if pd.isna(share) else share for share in reliability.tolist()]
    findings = {
        "noise_rate_interval": verdicts.noise_interval(table),
        "reliability": dict(zip(classes, shares, strict=True)),
        "cautions": cautions,
    }
    return Judgement(table, findings)
