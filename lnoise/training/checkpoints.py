"""When the Trainer writes `last.ckpt` and `best.ckpt`, and how."""

from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from lnoise.callbacks import RunResults
from lnoise.callbacks.results.epochs import rows_of_stage
from lnoise.core.lightning_internals import save_through
from lnoise.detection.health import best_epoch
from lnoise.methods import Method
from lnoise.storage.checkpoint import require_whole, write_checkpoint


class LastCheckpoint(ModelCheckpoint):
    """Unmonitored, since a monitoring ModelCheckpoint renews its last.ckpt only when the metric improves."""

    def __init__(self, filename: str = "last", **kwargs: Any) -> None:
        super().__init__(filename=filename, save_on_train_epoch_end=True, enable_version_counter=False, **kwargs)

    def setup(self, trainer: Trainer, method: Method, stage: str) -> None:
        """RunResults sets the folder."""

    def state_dict(self) -> dict[str, Any]:
        # Paths would let a run that resumes in another folder delete this one's files.
        return {}


class BestCheckpoint(LastCheckpoint):
    def __init__(self) -> None:
        super().__init__("best", monitor="val_accuracy", mode="max")

    def on_train_epoch_end(self, trainer: Trainer, method: Method) -> None:
        rows = rows_of_stage(RunResults.of(trainer).history, method.stage)
        if best_epoch(rows) is rows[-1]:
            self.best_model_path = self.format_checkpoint_name({})
            self.best_model_score = torch.tensor(rows[-1]["val_accuracy"])
            save_through(self, trainer, self.best_model_path)

    def on_train_end(self, trainer: Trainer, method: Method) -> None:
        pass


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint whole, and checks one that it opens.

    Attributes:
        already_read: Checkpoints by their paths. Each is handed out once, in place of reading its file again.
    """

    def __init__(self) -> None:
        super().__init__()
        self.already_read: dict[Path, dict[str, Any]] = {}

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Lightning's own goes through the system's temporary folder, and a move between disks is not atomic.
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if Path(path) in self.already_read:
            return self.already_read.pop(Path(path))
        if Path(path).is_file():
            require_whole(Path(path))
        return super().load_checkpoint(path, *args, **kwargs)
