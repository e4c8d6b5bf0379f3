from typing import TYPE_CHECKING

from lightning import Callback, Trainer

from lnoise.core.figures import log_figures
from lnoise.core.lightning_internals import datamodule_of
from lnoise.core.truth import truth_of
from lnoise.functional.selection import masked_mean

if TYPE_CHECKING:
    from lnoise.methods import Method


class SelectionMetrics(Callback):
    """Logs the share of samples kept and, where the DataModule knows the truth, the selection's precision and recall.

    Precision is the share of kept samples that are clean; recall is the share of clean samples that are kept.
    """

    def on_train_epoch_end(self, trainer: Trainer, method: "Method") -> None:
        if not method.sample_record.selects:
            return
        index = method.feed.index.cpu()
        kept = method.sample_record.kept.cpu()[index]
        figures = {"kept_fraction": kept.float().mean()}
        if truth := truth_of(datamodule_of(trainer)):
            clean = ~truth.corrupted.cpu()[index]
            figures["selection_precision"] = masked_mean(clean.float(), kept)
            figures["selection_recall"] = masked_mean(kept.float(), clean)
        log_figures(method, figures)
