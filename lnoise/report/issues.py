"""`label_issues.csv`: one row per image, most suspect first."""

import numpy as np
import pandas as pd
from torch import Tensor

COLUMNS = ["index", "split", "path", "given_label", "suggested_label", "verdict", "score"]


def suspicion(beliefs: Tensor, labels: Tensor) -> Tensor:
    """The strongest other class's probability, as a share of it and the given label's. Above 0.5 it is ahead."""
    given = beliefs.gather(1, labels[:, None])[:, 0]
    rival = beliefs.scatter(1, labels[:, None], 0).amax(1)
    return (rival / (rival + given)).nan_to_num(0.5)


def judge(beliefs: Tensor, labels: Tensor, rejected: Tensor, classes: list[str]) -> pd.DataFrame:
    """Rows from class probabilities. A rejected sample is `mislabeled` if one class is twice as likely as any other."""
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


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["score", "index"], ascending=[False, True], ignore_index=True)[COLUMNS]


def detection_quality(table: pd.DataFrame, corrupted: np.ndarray) -> dict[str, float]:
    """How well the table finds the samples known to be corrupted."""
    from sklearn.metrics import f1_score, roc_auc_score  # Slow to import, and only runs with injected noise need it.

    table = table[table["verdict"] != "unreadable"]
    truth = corrupted[table["index"].to_numpy()]
    if truth.all() or not truth.any():
        return {}
    return {
        "detection_auroc": float(roc_auc_score(truth, table["score"])),
        "detection_f1": float(f1_score(truth, table["verdict"] != "clean")),
    }
