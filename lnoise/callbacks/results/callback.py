from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lnoise.callbacks.results.conclusion import Conclusion
from lnoise.callbacks.results.epochs import EpochMeter, Row, TestSets, line_for, rows_of_stage
from lnoise.core import ranks
from lnoise.core.lightning_internals import callbacks_of, datamodule_of
from lnoise.errors import require, require_range
from lnoise.report.results import COLUMNS, finished_summary
from lnoise.storage import files, run_folder
from lnoise.storage.checkpoint import Typed

if TYPE_CHECKING:
    from lnoise.methods import Method


class RunResults(Callback):
    """Writes `metrics.csv`, `label_issues.csv`, `summary.json` and `report.html`. lnoise's Trainer adds it.

    Args:
        test_epochs: In how many of the last epochs the test set is scored, for the mean that papers report. Nothing is
            chosen by it.
        test_every: Also score it after every so many epochs, for a curve.

    Attributes:
        folder: The run's folder.
        history: The rows of `metrics.csv`.
        table: The label issues, once the fit has ended.
        summary: The content of `summary.json`, once the fit has ended.
    """

    def __init__(self, test_epochs: int = 10, test_every: int | None = None) -> None:
        require_range("test_epochs", test_epochs)
        require_range("test_every", test_every, 1)
        self.test_epochs = test_epochs
        self.test_every = test_every
        self.folder = Path()
        self.history: list[Row] = []
        self.table = pd.DataFrame(columns=COLUMNS)
        self.summary: dict[str, Any] = {}
        # Set by lnoise's Trainer.
        self.resumed_from: Path | None = None
        self.always_number = False
        self.prints_epochs = False
        self.checkpoints: list[ModelCheckpoint] = []
        # Set by the command line.
        self.config: str | None = None
        self.typed = Typed()
        self._lock = ExitStack()

    @staticmethod
    def of(trainer: Trainer) -> "RunResults":
        found = [callback for callback in callbacks_of(trainer) if isinstance(callback, RunResults)]
        require(found, "this needs a run folder: use lnoise.Trainer, or add the callback lnoise.RunResults")
        return found[0]

    def on_fit_start(self, trainer: Trainer, method: "Method") -> None:
        if not method.fitting.has_started:
            self.history = []
        self.summary = {}
        self._tests = TestSets(getattr(datamodule_of(trainer), "test_sets", []))
        method.fitting.after_epoch.append(partial(self._record_epoch, method))

    def on_train_start(self, trainer: Trainer, method: "Method") -> None:
        # Only now, so that input which is refused leaves no folder behind.
        self._enter_folder(trainer)
        self.on_train_epoch_start(trainer, method)

    def _enter_folder(self, trainer: Trainer) -> None:
        def claim() -> Path:
            folder = run_folder.claim(Path(trainer.default_root_dir), self.resumed_from, self.always_number)
            self._lock.enter_context(run_folder.occupied(folder))
            if self.config is not None:
                files.write_text(folder / "config.yaml", self.config)
            return folder

        self.folder = ranks.on_first(trainer, claim)
        for callback in self.checkpoints:
            callback.dirpath = str(self.folder.resolve())
        rank_zero_info(f"Writing this run to {self.folder}")

    def teardown(self, trainer: Trainer, method: "Method", stage: str) -> None:
        self._lock.close()

    def on_exception(self, trainer: Trainer, method: "Method", exception: BaseException) -> None:
        self._lock.close()

    def on_train_epoch_start(self, trainer: Trainer, method: "Method") -> None:
        self._meter = EpochMeter(method)

    def on_validation_end(self, trainer: Trainer, method: "Method") -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._meter.was_validated = True

    def _record_epoch(self, method: "Method") -> None:
        row = self._meter.row(method.trainer, method)
        is_on_curve = self.test_every and (method.epoch + 1) % self.test_every == 0
        if method.in_final_stage and (is_on_curve or method.epoch >= method.epochs - self.test_epochs):
            row |= self._tests.figures(method)
        self.history.append(row)
        self._write_metrics(method.trainer)
        if self.prints_epochs:
            rank_zero_info(line_for(row, method))

    def _write_metrics(self, trainer: Trainer) -> None:
        ranks.on_first(trainer, lambda: files.write_csv(self.folder / "metrics.csv", pd.DataFrame(self.history)))

    def on_train_end(self, trainer: Trainer, method: "Method") -> None:
        conclusion = Conclusion(method, self.history, self._tests)
        self.table = conclusion.results.table
        conclusion.finish_checkpoints(self.folder)
        self.summary = conclusion.summary()
        write = partial(conclusion.results.write, self.folder, self.summary, history=conclusion.rows)
        ranks.on_first(trainer, lambda: write(sections=conclusion.sections()))

    def on_fit_end(self, trainer: Trainer, method: "Method") -> None:
        epochs = len(rows_of_stage(self.history, method.fitting.started_stage))
        if self.summary:
            self._announce()
        elif not epochs:
            return
        elif ranks.on_first(trainer, self._epochs_in_results) == epochs:
            rank_zero_info("This run is already complete; raise max_epochs to train on.")
        else:
            self._finish_late(trainer, method)
            self._announce()
        if method.caution:
            rank_zero_warn(method.caution)

    def _epochs_in_results(self) -> int | None:
        """Of the folder that the run was resumed from."""
        return finished_summary(self.resumed_from.parent if self.resumed_from else self.folder).get("epochs")

    def _finish_late(self, trainer: Trainer, method: "Method") -> None:
        """The run was killed after its last epoch. With none left to train, Lightning skips the training hooks."""
        self._enter_folder(trainer)
        self._write_metrics(trainer)
        is_saved = ranks.on_first(trainer, (self.folder / "last.ckpt").exists)
        if self.checkpoints and not is_saved:
            trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
        trainer.strategy.model_to_device()
        self.on_train_end(trainer, method)
        method.cpu()

    def _announce(self) -> None:
        name = next((name for name in ("test_accuracy", "val_accuracy") if name in self.summary), None)
        accuracy = f"{name} {self.summary[name]:.4f}; " if name else ""
        flagged = f"{(self.table['verdict'] != 'clean').sum()} of {len(self.table)} images flagged"
        outcome = "no image was judged" if self.summary["health"]["status"] == "failed" else flagged
        rank_zero_info(f"{accuracy}{outcome}: see {self.folder / 'report.html'}")
        for caution in self.summary.get("cautions", ()):
            rank_zero_info(f"Caution: {caution}.")
        if "advice" in self.summary:
            rank_zero_info(self.summary["advice"])

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, **vars(self.typed)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
