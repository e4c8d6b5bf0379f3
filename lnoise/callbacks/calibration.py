"""Adding to a finished run's checkpoints its health, and what they need to answer "none of these"."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning import Trainer
from torch import Tensor

from lnoise import ranks
from lnoise.checkpoint_file import read_checkpoint, write_checkpoint
from lnoise.health import Health
from lnoise.predictor import LogitsAndFeatures, calibrate

KNOWN_IMAGES, KNOWN_PER_CLASS, HELD_OUT_IMAGES = 1000, 10, 300


def calibration(method: Any, clean: pd.DataFrame) -> dict[str, Tensor] | None:
    """From a sample of the `clean` rows of the table of label issues. None if there are too few."""
    shuffled = clean.sort_values("index").sample(frac=1, random_state=0)
    per_class = max(KNOWN_PER_CLASS, KNOWN_IMAGES // method.num_classes)
    known = torch.tensor(
        shuffled[shuffled["split"] == "train"].groupby("given_label").head(per_class)["index"].tolist()
    )
    if len(known) < 2:
        return None
    network, validation, classes = LogitsAndFeatures(method.network), method.validation_feed, method.num_classes
    known_features = method.logits_of(method.feed, network, known)[:, classes:]
    held_out = known_features[:0]
    if validation is not None:
        index = validation.index[:: len(validation.index) // HELD_OUT_IMAGES + 1]
        outputs = method.logits_of(validation, network, index)
        # Validation labels are noisy too, so only images that the model agrees with count as fitting a class.
        agrees = outputs[:, :classes].argmax(1) == validation.labels[index].to(method.device)
        held_out = outputs[agrees, classes:]
    return calibrate(known_features, held_out)


def checkpoint_at(trainer: Trainer, path: Path) -> dict[str, Any] | None:
    """The weights and step of a checkpoint that rank 0 has, on every rank."""

    def read() -> dict[str, Any] | None:
        checkpoint = read_checkpoint(path) if path.exists() else None
        return checkpoint and {key: checkpoint[key] for key in ("state_dict", "global_step")}

    return ranks.on_first(trainer, read)


@contextmanager
def weights_of(checkpoint: dict[str, Any], method: Any) -> Iterator[None]:
    own = {key: value.clone() for key, value in method.state_dict().items()}
    # By position, since a compiled network's keys differ from the checkpoint's.
    method.load_state_dict(dict(zip(own, checkpoint["state_dict"].values(), strict=True)))
    yield
    method.load_state_dict(own)


def finish_checkpoint(
    trainer: Trainer, path: Path, values: dict[str, Tensor] | None, health: Health, only_at_step: int | None = None
) -> None:
    def rewrite() -> None:
        checkpoint = read_checkpoint(path) if path.exists() else None
        if checkpoint and only_at_step in (None, checkpoint["global_step"]):
            checkpoint["lnoise"] |= {"calibration": values, "health": vars(health)}
            write_checkpoint(path, checkpoint)

    ranks.on_first(trainer, rewrite)
