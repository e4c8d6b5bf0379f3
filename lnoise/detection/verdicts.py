"""From probabilities to a verdict on each image, and what the verdicts add up to."""

import numpy as np
import pandas as pd
from torch import Tensor

from lnoise.detection.beliefs import Beliefs

VERDICTS = ["clean", "mislabeled", "out_of_set", "suspect", "unreadable", "unjudged"]
# A label is changed only if it is this likely to be wrong. Below 1 minus this, it is as surely right.
STRONG_EVIDENCE = 0.95
OFF_TOPIC = "off-topic"
OTHER_CLASS = "looks like another class"


def suspicion(beliefs: Tensor, labels: Tensor) -> Tensor:
    """From N x C: the strongest other class's share of its and the label's probability. Above 0.5 it is ahead."""
    given = beliefs.gather(1, labels[:, None])[:, 0]
    rival = beliefs.scatter(1, labels[:, None], 0).amax(1)
    return (rival / (rival + given)).nan_to_num(0.5)


def from_beliefs(beliefs: Tensor, labels: Tensor, rejected: Tensor, classes: list[str]) -> pd.DataFrame:
    """Rows from N x C probabilities. A rejected sample is `mislabeled` if one class is twice as likely as any rival."""
    (first, second), (predicted, _) = (part.T for part in beliefs.topk(2))
    mislabeled = rejected & (predicted != labels) & (first >= 2 * second)
    names = np.array(classes, dtype=object)
    return pd.DataFrame(
        {
            "given_label": names[labels.cpu().numpy()],
            "suggested_label": names[predicted.where(rejected, labels).cpu().numpy()],
            "verdict": np.array(["clean", "suspect", "mislabeled"])[(rejected.long() + mislabeled).cpu().numpy()],
            "score": suspicion(beliefs, labels).cpu().numpy(),
        }
    )


def is_flagged(truth: Tensor, labels: Tensor) -> Tensor:
    """From N x (C + 1) probabilities: whether each label is more likely wrong than right."""
    return truth.gather(1, labels[:, None])[:, 0] < 0.5


def from_posterior(beliefs: Beliefs, classes: list[str], may_change: Tensor | None = None) -> pd.DataFrame:
    """A flagged image is only `suspect` if the evidence is not strong, or its class is not one that `may_change`."""
    labels = beliefs.classes[:, 0]
    wrong = beliefs.wrong
    flagged = wrong > 0.5
    is_outside = flagged & (2 * beliefs.chances[:, -1] > wrong)
    rivals = beliefs.classes[:, 1:].gather(1, beliefs.inside[:, 1:].argmax(1, keepdim=True))[:, 0]
    suggested = rivals.where(flagged, labels).masked_fill(is_outside, len(classes))
    is_strong = (wrong > STRONG_EVIDENCE) & (True if may_change is None else may_change[labels])
    kinds = (flagged.long() + is_outside).masked_fill(flagged & ~is_strong, VERDICTS.index("suspect"))
    names = np.array([*classes, ""], dtype=object)
    return pd.DataFrame(
        {
            "given_label": names[labels.cpu().numpy()],
            "suggested_label": names[suggested.cpu().numpy()],
            "verdict": np.array(VERDICTS, dtype=object)[kinds.cpu().numpy()],
            "score": wrong.cpu().numpy(),
        }
    )


def explained(judged: pd.DataFrame) -> pd.DataFrame:
    """With a `reason` for each flag, unless it has those."""
    if "reason" in judged:
        return judged
    suggested = judged["suggested_label"]
    causes = [suggested == "", suggested != judged["given_label"], judged["verdict"] == "suspect"]
    return judged.assign(reason=np.select(causes, np.array([OFF_TOPIC, OTHER_CLASS, "hard to learn"], object), ""))


def with_reason(judged: pd.DataFrame, reasons: np.ndarray) -> pd.DataFrame:
    """Each of `reasons` that is not empty joins its row's."""
    judged = explained(judged)
    rows = reasons != ""
    joined = (judged.loc[rows, "reason"] + "; " + reasons[rows]).str.removeprefix("; ")
    return judged.assign(reason=judged["reason"].mask(rows, joined))


def ruled_out(judged: pd.DataFrame, rows: np.ndarray, reason: str) -> pd.DataFrame:
    """The `rows` of a mask show no class, whatever the evidence on the others."""
    judged = explained(judged).copy()
    judged.loc[rows, ["suggested_label", "verdict", "score", "reason"]] = ["", "out_of_set", 1.0, reason]
    return judged


def withheld(judged: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
    """The `rows` that nothing believable is known about keep their labels."""
    judged = explained(judged).copy()
    judged.loc[rows, "suggested_label"] = judged["given_label"]
    judged.loc[rows, ["verdict", "score", "reason"]] = ["unjudged", 0.5, ""]
    return judged


def noise_interval(table: pd.DataFrame) -> list[float]:
    """From the share of labels that is surely wrong to the share that is not surely right."""
    is_changed = table["verdict"].isin(("mislabeled", "out_of_set"))
    return [float(is_changed.mean()), float((table["score"] > 1 - STRONG_EVIDENCE).mean())]


def _judged(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["verdict"].isin(("unreadable", "unjudged"))]


def estimates(table: pd.DataFrame) -> dict[str, float | None]:
    """The shares that are flagged, surely or not, among the images that were judged. None if there are none."""
    judged = _judged(table)
    flagged = judged["verdict"] != "clean"
    suggested = judged["suggested_label"]
    kinds = {
        "noise": flagged,
        "mislabeled": flagged & (suggested != "") & (suggested != judged["given_label"]),
        "out_of_set": flagged & (suggested == ""),
    }
    return {f"estimated_{kind}_rate": float(rows.mean()) if len(rows) else None for kind, rows in kinds.items()}


def confusion(table: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For each given label, how many of its clean and mislabeled images have each suggested label."""
    rows = table[table["verdict"].isin(("clean", "mislabeled"))]
    counts: dict[str, dict[str, int]] = {}
    for (given, suggested), count in rows.groupby(["given_label", "suggested_label"]).size().items():
        counts.setdefault(given, {})[suggested] = count
    return counts


def detection_quality(table: pd.DataFrame, corrupted: np.ndarray) -> dict[str, float]:
    """How well the table finds the samples known to be corrupted."""
    from sklearn.metrics import f1_score, roc_auc_score  # Slow to import, and only runs with injected noise need it.

    table = _judged(table)
    truth = corrupted[table["index"].to_numpy()]
    if truth.all() or not truth.any():
        return {}
    return {
        "detection_auroc": float(roc_auc_score(truth, table["score"])),
        "detection_f1": float(f1_score(truth, table["verdict"] != "clean")),
    }
