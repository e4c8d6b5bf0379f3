"""The near-duplicates that matter: those with different labels, and those in more than one split."""

import numpy as np
import pandas as pd

COLUMNS = ["group", "reason", "split", "index", "path", "label"]


def conflicts(rows: pd.DataFrame, originals: np.ndarray) -> pd.DataFrame:
    """From the `split`, `index`, `path` and `label` of every image, and the first row that shows the same picture."""
    rows = rows.assign(group=originals)
    rows = rows[rows.duplicated("group", keep=False)]
    labels, splits = (rows.groupby("group")[column].transform("nunique") > 1 for column in ("label", "split"))
    reasons = np.array(["", "different labels", "several splits", "several splits and different labels"])
    rows = rows.assign(reason=reasons[labels + 2 * splits.astype(int)])[labels | splits]
    return rows.assign(group=pd.factorize(rows["group"])[0]).sort_values("group", kind="stable")[COLUMNS]


def leaked(duplicates: pd.DataFrame) -> np.ndarray:
    """The training images that are also in the validation or test set."""
    elsewhere = duplicates.loc[duplicates["split"] != "train", "group"]
    return duplicates.loc[duplicates["group"].isin(elsewhere) & (duplicates["split"] == "train"), "index"].to_numpy()
