"""Bringing a fit's results back from spawned or forked ranks, from which Lightning returns the weights alone."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lightning import Callback, LightningModule, Trainer
from torch import nn

from lnoise.callbacks import RunResults
from lnoise.core.lightning_internals import callbacks_of
from lnoise.storage import files

OF_RESULTS = ("folder", "history", "table", "summary")
OF_METHOD = ("calibration", "health", "caution")


class _Sender(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_fit_end(self, trainer: Trainer, method: LightningModule) -> None:
        if trainer.is_global_zero:
            of_results = {name: getattr(RunResults.of(trainer), name) for name in OF_RESULTS}
            of_method = {name: getattr(method, name) for name in OF_METHOD}
            files.write_bytes(self.path, pickle.dumps((of_results, of_method)))


@contextmanager
def awaited(trainer: Trainer, method: nn.Module) -> Iterator[None]:
    """Around a fit. The file is in a folder that only this user can reach, so it is safe to unpickle."""
    with TemporaryDirectory() as folder:
        sender = _Sender(Path(folder, "results"))
        callbacks_of(trainer).append(sender)
        try:
            yield
        finally:
            callbacks_of(trainer).remove(sender)
        if sender.path.exists():
            of_results, of_method = pickle.loads(sender.path.read_bytes())
            vars(RunResults.of(trainer)).update(of_results)
            vars(method).update(of_method)
