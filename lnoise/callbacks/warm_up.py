from typing import TYPE_CHECKING

from lightning import Callback, Trainer

from lnoise.core.lightning_internals import is_dev_run
from lnoise.errors import require, require_range

if TYPE_CHECKING:
    from lnoise.methods.parts.warm_up import WarmingUp


class WarmUp(Callback):
    """Keeps a method's `warming_up` true for the first epochs of each stage, before it starts to judge labels.

    Args:
        epochs: The length of the warm-up. By default what the method names, which grows with the run.
    """

    def __init__(self, epochs: int | None = None) -> None:
        require_range("the warm-up's epochs", epochs)
        self.epochs = epochs

    def on_fit_start(self, trainer: Trainer, method: "WarmingUp") -> None:
        require(hasattr(method, "warming_up"), f"{type(method).__name__} has no warm-up for WarmUp to drive")
        length = method.timeline.lengths[-1]
        within_run = (self.epochs or 0) <= length or is_dev_run(trainer)
        require(within_run, f"a warm-up of {self.epochs} epochs is longer than the run of {length}")

    def on_train_start(self, trainer: Trainer, method: "WarmingUp") -> None:
        self.on_train_epoch_start(trainer, method)

    def on_train_epoch_start(self, trainer: Trainer, method: "WarmingUp") -> None:
        method.warm_up_epochs = method.default_warm_up() if self.epochs is None else self.epochs
        method.warming_up = method.epoch < method.warm_up_epochs
