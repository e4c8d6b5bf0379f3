import signal
import sys

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException


class Termination(Callback):
    """Gives a fit that SIGTERM has stopped a failing status, where Lightning exits with 0. Every method adds it."""

    def on_exception(self, trainer: Trainer, method: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):
            exception.code = 128 + signal.SIGTERM
            if trainer.is_global_zero:
                print("lnoise: error: stopped by SIGTERM; resume from the last checkpoint", file=sys.stderr)
