from typing import Any

from lightning import Callback

from lnoise.functional.selection import masked_mean


class SelectionMetrics(Callback):
    """Logs the share of samples kept and, where the DataModule knows the truth, the selection's precision and recall.

    Precision is the share of kept samples that are clean; recall is the share of clean samples that are kept.
    """

    def on_train_epoch_end(self, trainer: Any, method: Any) -> None:
        if "kept" not in method.bank:
            return
        index = method.feed.index.cpu()
        kept = method.bank["kept"].cpu()[index]
        values = {"kept_fraction": kept.float().mean()}
        if (truth := getattr(trainer.datamodule, "truth", None)) is not None:
            clean = ~truth.corrupted.cpu()[index]
            values["selection_precision"] = masked_mean(clean.float(), kept)
            values["selection_recall"] = masked_mean(kept.float(), clean)
        method.report(values)
