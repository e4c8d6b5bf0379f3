"""From probabilities to a verdict on each image, and what the verdicts add up to."""

import numpy as np
import pandas as pd
from torch import Tensor

VERDICTS = ["clean", "mislabeled", "out_of_set", "suspect", "unreadable", "unjudged"]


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


def from_posterior(truth: Tensor, labels: Tensor, classes: list[str]) -> pd.DataFrame:
    """Rows from N x (C + 1): each sample's probability of each true class and, last, of none."""
    rivals = truth[:, :-1].scatter(1, labels[:, None], 0)
    outside = truth[:, -1]
    flagged = is_flagged(truth, labels)
    mislabeled = rivals.sum(1)
    is_outside = flagged & (outside > mislabeled)
    suggested = rivals.argmax(1).where(flagged, labels).masked_fill(is_outside, len(classes))
    names = np.array([*classes, ""], dtype=object)
    return pd.DataFrame(
        {
            "given_label": names[labels.cpu().numpy()],
            "suggested_label": names[suggested.cpu().numpy()],
            "verdict": np.array(VERDICTS)[(flagged.long() + is_outside).cpu().numpy()],
            "score": (mislabeled + outside).clamp(max=1).cpu().numpy(),
        }
    )


def withheld(judged: pd.DataFrame) -> pd.DataFrame:
    """The rows of a model that cannot be believed: every image keeps its label."""
    return judged.assign(suggested_label=judged["given_label"], verdict="unjudged", score=0.5)


def _judged(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["verdict"].isin(("unreadable", "unjudged"))]


def estimates(table: pd.DataFrame) -> dict[str, float | None]:
    """The verdicts' shares among the images that were judged. None if there are none."""
    verdicts = _judged(table)["verdict"]
    kinds = {
        "noise": verdicts != "clean",
        "mislabeled": verdicts == "mislabeled",
        "out_of_set": verdicts == "out_of_set",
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
