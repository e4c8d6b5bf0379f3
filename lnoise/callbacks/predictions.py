from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lnoise.core import ranks
from lnoise.core.feed import Feed, whole_batch_size
from lnoise.errors import require_range
from lnoise.networks.predictor import Prediction
from lnoise.report.other_columns import with_other_columns
from lnoise.storage import files, run_folder

if TYPE_CHECKING:
    from lnoise.methods import Method


class Predictions(Callback):
    """Gathers one row per image: its class, the confidence, whether it fits any class at all, and the runners-up.

    Args:
        top_k: How many classes a row lists.
    """

    def __init__(self, top_k: int = 3) -> None:
        require_range("top_k", top_k, 1)
        self.top_k = top_k

    def on_predict_start(self, trainer: Trainer, method: "Method") -> None:
        self._parts: list[tuple[Tensor, ...]] = []
        self._classes = method.classes
        self._feed = getattr(trainer.predict_dataloaders, "dataset", None)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        method: "Method",
        outputs: Prediction,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        total = whole_batch_size(trainer.predict_dataloaders, batch_idx, len(batch[0]))
        top = ranks.gather(outputs.probabilities, total).topk(min(self.top_k, method.num_classes))
        index, none = (ranks.gather(column.long(), total) for column in (batch[2], outputs.none_of_these))
        self._parts.append(tuple(column.cpu() for column in (index, none, *top)))

    def table(self, as_text: bool) -> pd.DataFrame:
        """`as_text` is for the user's other columns."""
        index, none, confidences, classes = (torch.cat(column).numpy() for column in zip(*self._parts, strict=True))
        feed = self._feed
        table = pd.DataFrame({"index": index, "path": feed.paths()[: len(index)] if isinstance(feed, Feed) else ""})
        for place in range(classes.shape[1]):
            table[_numbered("label", place)] = np.array(self._classes, dtype=object)[classes[:, place]]
            table[_numbered("confidence", place)] = confidences[:, place]
        table.insert(4, "verdict", np.where(none, "none of these", "fits"))
        if not isinstance(feed, Feed):
            return table
        if feed.unreadable():
            unreadable = pd.DataFrame(feed.unreadable())[["index", "path"]].assign(verdict="unreadable")
            table = pd.concat([table, unreadable]).sort_values("index", ignore_index=True)
        return with_other_columns(table, feed, as_text)


class PredictionWriter(Predictions):
    """Writes one row per image: its class, the confidence, whether it fits any class at all, and the runners-up.

    Args:
        path: The CSV file. By default a new predictions.csv in the Trainer's folder.
        top_k: How many classes a row lists.
    """

    def __init__(self, path: Path | str | None = None, top_k: int = 3) -> None:
        super().__init__(top_k)
        self.path = path

    def _destination(self, trainer: Trainer) -> Path:
        return Path(self.path or run_folder.unused(Path(trainer.default_root_dir) / "predictions.csv"))

    def on_predict_start(self, trainer: Trainer, method: "Method") -> None:
        ranks.on_first(trainer, lambda: run_folder.require_writable_file(self._destination(trainer)))
        super().on_predict_start(trainer, method)

    def on_predict_end(self, trainer: Trainer, method: "Method") -> None:
        if trainer.is_global_zero:
            table = self.table(as_text=True)
            path = self._destination(trainer)
            labels = [_numbered("label", place) for place in range(min(self.top_k, method.num_classes))]
            files.write_csv(path, table, labels, method.classes)
            rank_zero_info(f"Wrote {len(table)} predictions to {path}")


def _numbered(name: str, place: int) -> str:
    return f"{name}_{place + 1}" if place else name
