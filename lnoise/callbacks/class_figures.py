from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info
from scipy.sparse import coo_array
from torch import Tensor

from lnoise.core import ranks
from lnoise.storage import cells, files, run_folder

if TYPE_CHECKING:
    from lnoise.methods import Method

MAX_MATRIX_CLASSES = 2000


class ClassFigures(Callback):
    """Writes the test set's figures for each class to `classes.csv`, and its confusion matrix to `confusion.csv`.

    Args:
        path: The folder for both. By default a new folder `test` in the Trainer's.
    """

    def __init__(self, path: Path | str | None = None) -> None:
        self.path = path

    def _destination(self, trainer: Trainer) -> Path:
        return Path(self.path or run_folder.unused(Path(trainer.default_root_dir) / "test"))

    def on_test_start(self, trainer: Trainer, method: "Method") -> None:
        ranks.on_first(trainer, lambda: run_folder.require_writable(self._destination(trainer)))
        self._pairs: dict[int, list[Tensor]] = {}

    def on_test_batch_end(
        self, trainer: Trainer, method: "Method", outputs: Tensor, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._pairs.setdefault(dataloader_idx, []).append(outputs.cpu())

    def on_test_end(self, trainer: Trainer, method: "Method") -> None:
        if not trainer.is_global_zero:
            return
        folder = self._destination(trainer)
        classes = method.classes
        for number, parts in self._pairs.items():
            labels, predicted = torch.cat(parts, 1).numpy()
            counts = coo_array((np.ones_like(labels), (labels, predicted)), (len(classes),) * 2)
            counts.sum_duplicates()
            suffix = f"_{number + 1}" if number else ""
            files.write_csv(folder / f"classes{suffix}.csv", _figures(counts, classes), ["label"])
            confusion = _confusion(counts, classes)
            files.write_csv(
                folder / f"confusion{suffix}.csv", confusion, list(confusion.select_dtypes(exclude="number"))
            )
        rank_zero_info(f"Wrote each class's figures and the confusion matrix to {folder}")


def _figures(counts: coo_array, classes: list[str]) -> pd.DataFrame:
    images, predicted, correct = map(pd.Series, (counts.sum(1), counts.sum(0), counts.diagonal()))
    rates = {"precision": correct / predicted, "recall": correct / images, "f1": 2 * correct / (images + predicted)}
    return pd.DataFrame({"label": classes, "images": images, "predicted": predicted, "correct": correct, **rates})


def _confusion(counts: coo_array, classes: list[str]) -> pd.DataFrame:
    """A row for each label and a column for each prediction or, with too many classes, a row for each pair."""
    names = np.array(classes, dtype=object)
    if len(classes) > MAX_MATRIX_CLASSES:
        return pd.DataFrame({"label": names[counts.row], "predicted": names[counts.col], "images": counts.data})
    matrix = pd.DataFrame(counts.toarray(), columns=names)
    matrix.insert(0, cells.unused_name("label", classes), names)
    return matrix
