from typing import Any

from lnoise.callbacks import WarmUp
from lnoise.callbacks.phase import Phases
from lnoise.errors import require_range
from lnoise.functional.schedules import share_of
from lnoise.methods.base import Method


class WarmingUp(Method):
    """A method whose first epochs trust the labels. `WarmUp` keeps `warming_up` and `warm_up_epochs` up to date.

    Args:
        warm_up_epochs: The length of the warm-up. By default the published one, cut to about a quarter of a short run.
    """

    published_warm_up = 10
    warm_up_share = 0.25

    def __init__(self, warm_up_epochs: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("warm_up_epochs", warm_up_epochs)
        self._asked_warm_up = warm_up_epochs
        self.warming_up = True
        self.warm_up_epochs = 0

    def default_warm_up(self) -> int:
        return min(self.published_warm_up, share_of(self.epochs, self.warm_up_share))

    def phases(self) -> Phases:
        return super().phases() | {WarmUp: {"epochs": self._asked_warm_up}}

    @property
    def progress_after_warm_up(self) -> float:
        """From 0 in the first epoch after the warm-up to 1 in the last."""
        return (self.epoch - self.warm_up_epochs) / max(1, self.epochs - 1 - self.warm_up_epochs)
