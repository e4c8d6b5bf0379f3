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
from lnoise.storage import files, run_folder

if TYPE_CHECKING:
    from lnoise.methods import Method


class PredictionWriter(Callback):
    """Writes one row per image: its class, the confidence, whether it fits any class at all, and the runners-up.

    Args:
        path: The CSV file. By default a new predictions.csv in the Trainer's folder.
        top_k: How many classes a row lists.
    """

    def __init__(self, path: Path | str | None = None, top_k: int = 3) -> None:
        require_range("top_k", top_k, 1)
        self.path = path
        self.top_k = top_k

    def _destination(self, trainer: Trainer) -> Path:
        return Path(self.path or run_folder.unused(Path(trainer.default_root_dir) / "predictions.csv"))

    def on_predict_start(self, trainer: Trainer, method: "Method") -> None:
        ranks.on_first(trainer, lambda: run_folder.require_writable_file(self._destination(trainer)))
        self._parts: list[tuple[Tensor, ...]] = []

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

    def on_predict_end(self, trainer: Trainer, method: "Method") -> None:
        if not trainer.is_global_zero:
            return
        index, none, confidences, classes = (torch.cat(column).numpy() for column in zip(*self._parts, strict=True))
        feed = getattr(trainer.predict_dataloaders, "dataset", None)
        table = pd.DataFrame({"index": index, "path": feed.paths()[: len(index)] if isinstance(feed, Feed) else ""})
        for place in range(classes.shape[1]):
            suffix = f"_{place + 1}" if place else ""
            table[f"label{suffix}"] = np.array(method.classes, dtype=object)[classes[:, place]]
            table[f"confidence{suffix}"] = confidences[:, place]
        table.insert(4, "verdict", np.where(none, "none of these", "fits"))
        if isinstance(feed, Feed) and feed.unreadable():
            unreadable = pd.DataFrame(feed.unreadable())[["index", "path"]].assign(verdict="unreadable")
            table = pd.concat([table, unreadable]).sort_values("index")
        path = self._destination(trainer)
        files.write_csv(path, table)
        rank_zero_info(f"Wrote {len(table)} predictions to {path}")
