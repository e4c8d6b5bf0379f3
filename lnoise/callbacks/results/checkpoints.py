"""Adding to a finished run's checkpoints what is only known at its end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from lnoise.core import ranks
from lnoise.detection.health import Health
from lnoise.storage.checkpoint import SavedRun, write_checkpoint

if TYPE_CHECKING:
    from lnoise.methods import Method


class RunCheckpoint:
    """A checkpoint of the run, which only rank 0 reads and writes. Every rank makes the same calls.

    Attributes:
        step: The optimiser step that it was saved at; None if there is no such file.
    """

    def __init__(self, method: "Method", path: Path) -> None:
        self._method = method
        self._path = path
        self._saved: SavedRun | None = None
        self.step = ranks.on_first(method.trainer, self._read)

    def _read(self) -> int | None:
        self._saved = SavedRun.read(self._path) if self._path.exists() else None
        return self._saved.step if self._saved else None

    @contextmanager
    def weights_in_use(self) -> Iterator[None]:
        """The method has this checkpoint's weights for the block."""
        method = self._method
        weights = method.trainer.strategy.broadcast(self._saved.weights if self._saved else {})
        own = {key: value.clone() for key, value in method.state_dict().items()}
        # By position, since a compiled network's keys differ from the checkpoint's.
        method.load_state_dict(dict(zip(own, weights.values(), strict=True)))
        yield
        method.load_state_dict(own)

    def finish(self, calibration: dict[str, Tensor] | None, health: Health) -> None:
        def rewrite() -> None:
            assert self._saved is not None
            self._saved.set_outcome(calibration, vars(health))
            write_checkpoint(self._path, self._saved.content)

        ranks.on_first(self._method.trainer, rewrite)
