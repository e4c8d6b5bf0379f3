from typing import TYPE_CHECKING, Any

import torch
from lightning import Trainer

from lnoise.callbacks.phase import Phase
from lnoise.core.lightning_internals import datamodule_of
from lnoise.core.truth import truth_of
from lnoise.errors import require_range
from lnoise.functional.soft_labels import next_soft_labels
from lnoise.report.sections import Section, soft_label_matrix

if TYPE_CHECKING:
    from lnoise.methods import Method

MAX_LISTED_CLASSES = 100


class SoftLabelEMA(Phase):
    """Turns each epoch's correct predictions into the classes' soft labels (GRIP's Eq. 2 and 3).

    The method adds those predictions to `bank["prediction_sums"]`, and finds the soft labels in `bank["soft_labels"]`,
    one class to a row.

    Args:
        momentum: m, the share of a soft label that carries over to the next epoch.
    """

    def __init__(self, momentum: float = 0.5) -> None:
        require_range("momentum", momentum, 0, 1)
        self.momentum = momentum

    def on_fit_start(self, trainer: Trainer, method: "Method") -> None:
        method.bank.reserve("SoftLabelEMA", "prediction_sums", "soft_labels", "warm_soft_labels")

    def on_train_epoch_start(self, trainer: Trainer, method: "Method") -> None:
        zeros = torch.zeros(method.num_classes, method.num_classes, device=method.device)
        method.bank.put("prediction_sums", zeros)
        if method.epoch == 0:
            method.bank.put("soft_labels", zeros.clone())

    def on_train_epoch_end(self, trainer: Trainer, method: "Method") -> None:
        bank = method.bank
        bank.put("soft_labels", next_soft_labels(bank["soft_labels"], bank["prediction_sums"], self.momentum))
        if getattr(method, "warming_up", False):
            bank.put("warm_soft_labels", bank["soft_labels"].clone())

    def findings(self, method: "Method") -> dict[str, Any]:
        """The soft labels after a warm-up, beside the injected noise that they should resemble."""
        truth = truth_of(datamodule_of(method.trainer))
        after_warm_up = method.bank.get("warm_soft_labels")
        if truth is None or after_warm_up is None or method.num_classes > MAX_LISTED_CLASSES:
            return {}
        return {"noise_matrix": truth.matrix(method.feed).tolist(), "soft_labels_after_warm_up": after_warm_up.tolist()}

    def report_sections(self, method: "Method") -> list[Section]:
        return [soft_label_matrix(method.bank["soft_labels"])]
