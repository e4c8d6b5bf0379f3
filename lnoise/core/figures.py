"""Logging an epoch's figures."""

from collections.abc import Mapping
from typing import SupportsFloat

from lightning import LightningModule

IN_PROGRESS_BAR = ("train_loss", "val_accuracy")


def log_figures(module: LightningModule, figures: Mapping[str, SupportsFloat]) -> None:
    """They are the same on every rank."""
    for name, value in figures.items():
        shown = name in IN_PROGRESS_BAR
        module.log(name, float(value), prog_bar=shown, sync_dist=True, reduce_fx="max", add_dataloader_idx=False)
