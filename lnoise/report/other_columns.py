"""A user's other columns, beside lnoise's own."""

import pandas as pd

from lnoise.core.feed import Labelled
from lnoise.storage.cells import as_texts, unused_name


def with_other_columns(table: pd.DataFrame, part: Labelled, as_text: bool = True) -> pd.DataFrame:
    """`table` has an `index` into `part`. A column whose name is taken ends in `_input`."""
    if part.columns is None or part.columns.empty:
        return table
    names = list(table.columns)
    for name in part.columns:
        names.append(unused_name(name, names))
    others = part.columns.iloc[table["index"].to_numpy(int)].set_axis(table.index)
    # As text, numbers keep all of their digits in a file.
    columns = [as_texts(column) if as_text else column for _, column in others.items()]
    return pd.concat([table, *columns], axis=1).set_axis(names, axis=1)
