"""The files that a fit leaves in its run folder."""

import math
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info

from lnoise import files, run_folder, speed
from lnoise.callbacks.calibration import calibration, checkpoint_at, store_calibration, weights_of
from lnoise.callbacks.correction_switch import CorrectionSwitch
from lnoise.errors import require_range
from lnoise.feed import Feed
from lnoise.report import issues
from lnoise.report.catalogue import Catalogue, by_split
from lnoise.report.page import write_page

FORMAT_VERSION = 1
MAX_LISTED_CLASSES = 100


class RunResults(Callback):
    """Writes `metrics.csv`, `label_issues.csv`, `summary.json` and `report.html`. lnoise's Trainer adds it.

    Args:
        test_epochs: In how many of the last epochs the test set is scored, for the mean that papers report. Nothing is
            chosen by it.
        test_every: Also score it after every so many epochs, for a curve.

    Attributes:
        folder: The run's folder.
        table: The label issues, once the fit has ended.
        summary: The content of `summary.json`, once the fit has ended.
    """

    def __init__(self, test_epochs: int = 10, test_every: int | None = None) -> None:
        require_range("test_epochs", test_epochs)
        require_range("test_every", test_every, 1)
        self.test_epochs, self.test_every = test_epochs, test_every
        self.folder = Path()
        self.history: list[dict[str, float]] = []
        self.table = pd.DataFrame(columns=issues.COLUMNS)
        self.summary: dict[str, Any] = {}
        # Set by lnoise's Trainer and the command line.
        self.resumed_from: Path | None = None
        self.always_number = False
        self.config: str | None = None
        self.settings: dict[str, Any] = {}

    def on_fit_start(self, trainer: Any, method: Any) -> None:
        if method.started_stage is None:
            self.history = []
        self._test_feeds: list[Feed] = getattr(trainer.datamodule, "test_sets", [])
        self._scored_step = -1

    def on_train_start(self, trainer: Trainer, method: Any) -> None:
        # Only now, so that input which is refused leaves no folder behind.
        root = Path(trainer.default_root_dir)
        folder = run_folder.claim(root, self.resumed_from, self.always_number) if trainer.is_global_zero else root
        self.folder = trainer.strategy.broadcast(folder)
        for callback in getattr(trainer, "run_checkpoints", []):
            callback.dirpath = str(self.folder.resolve())
        if trainer.is_global_zero and self.config is not None:
            files.write_text(self.folder / "config.yaml", self.config)
        rank_zero_info(f"Writing this run to {self.folder}")
        self.on_train_epoch_start(trainer, method)

    def on_train_epoch_start(self, trainer: Trainer, method: Any) -> None:
        self._epoch_start = time.perf_counter()
        self._learning_rate = trainer.optimizers[0].param_groups[0]["lr"]
        self._validated = False

    def on_validation_end(self, trainer: Trainer, method: Any) -> None:
        self._validated = True

    def record_epoch(self, trainer: Trainer, method: Any) -> None:
        """The method calls this, since Lightning has no hook between an epoch's last metric and its checkpoints."""
        row = {"stage": method.stage, "epoch": method.epoch, "step": trainer.global_step, "lr": self._learning_rate}
        logged = trainer.callback_metrics.items()
        row |= {name: float(value) for name, value in logged if self._validated or not name.startswith("val_")}
        row["seconds"] = time.perf_counter() - self._epoch_start
        is_on_curve = self.test_every and (method.epoch + 1) % self.test_every == 0
        if method.in_final_stage and (is_on_curve or method.epoch >= method.epochs - self.test_epochs):
            row |= self._test(method)
        self.history.append(row)
        if trainer.is_global_zero:
            files.write_csv(self.folder / "metrics.csv", pd.DataFrame(self.history))

    def _test(self, method: Any) -> dict[str, float]:
        """Score the test sets, once for each step."""
        if self._scored_step != method.global_step:
            self._scores, self._scored_step = [method.score(feed) for feed in self._test_feeds], method.global_step
        prefixes = [f"test_{feed.name}" if number else "test" for number, feed in enumerate(self._test_feeds)]
        return {
            k: v for name, scores in zip(prefixes, self._scores, strict=True) for k, v in scores.summary(name).items()
        }

    def on_train_end(self, trainer: Any, method: Any) -> None:
        catalogue = Catalogue(*by_split(method.feed, method.validation_feed, self._test_feeds), method.classes)
        feeds = list(catalogue.parts.values())
        labels = torch.cat([feed.labels[feed.index].to(method.device) for feed in feeds])
        self.table = catalogue.complete(method.verdicts(feeds, labels))
        self._finish_checkpoints(trainer, method)
        self.summary = {
            "format": FORMAT_VERSION,
            "method": type(method).__name__,
            "classes": method.classes,
            "train_samples": len(method.feed.index),
            "epochs": sum(row["stage"] == method.started_stage for row in self.history),
            "train_seconds": sum(row["seconds"] for row in self.history),
            "precision": str(trainer.precision),
            "ranks": trainer.world_size,
            "hardware": speed.describe(method.device),
            **self._accuracies(trainer, method),
            **method.findings(),
            **issues.estimates(self.table),
            **catalogue.counts(self.table),
        }
        if (truth := getattr(trainer.datamodule, "truth", None)) is not None:
            self.summary["expected_noise_rate"] = truth.expected_rate
            self.summary["realised_noise_rate"] = truth.realised_rate
            self.summary |= issues.detection_quality(self.table, truth.corrupted.numpy())
            if "warm_soft_labels" in method.bank and method.num_classes <= MAX_LISTED_CLASSES:
                self.summary["noise_matrix"] = truth.matrix(method.feed).tolist()
                self.summary["soft_labels_after_warm_up"] = method.bank["warm_soft_labels"].tolist()
        if trainer.is_global_zero:
            files.write_csv(self.folder / "label_issues.csv", self.table)
            files.write_json(self.folder / "summary.json", self.summary)
            self._write_page(trainer, method, catalogue)

    def on_fit_end(self, trainer: Trainer, method: Any) -> None:
        if not self.summary:
            rank_zero_info("This run is already complete; raise max_epochs to train on.")
            return
        name = next((name for name in ("test_accuracy", "val_accuracy") if name in self.summary), None)
        accuracy = f"{name} {self.summary[name]:.4f}; " if name else ""
        flagged = int((self.table["verdict"] != "clean").sum())
        rank_zero_info(f"{accuracy}{flagged} of {len(self.table)} images flagged: see {self.folder / 'report.html'}")

    def _write_page(self, trainer: Any, method: Any, catalogue: Catalogue) -> None:
        switches = [callback for callback in trainer.callbacks if isinstance(callback, CorrectionSwitch)]
        write_page(
            self.folder / "report.html",
            self.table,
            self.summary,
            catalogue,
            history=[row for row in self.history if row["stage"] == method.started_stage],
            soft_labels=method.bank.get("soft_labels"),
            corrected=[example for switch in switches for example in switch.examples(method)],
        )

    def _accuracies(self, trainer: Any, method: Any) -> dict[str, Any]:
        rows = [row for row in self.history if row["stage"] == method.started_stage]
        values: dict[str, Any] = {k: v for row in rows[-1:] for k, v in row.items() if k.startswith(("val_", "test_"))}
        best = max((row for row in rows if "val_accuracy" in row), key=lambda row: row["val_accuracy"], default=None)
        if best is not None:
            values |= {"best_val_accuracy": best["val_accuracy"], "best_val_epoch": best["epoch"]}
        if not self._test_feeds:
            return values | {"note": "There is no test set. Accuracy is measured against labels that may be wrong."}
        values |= self._test(method)
        last_ten = [row.get("test_accuracy", math.nan) for row in rows[-10:-1]] + [values["test_accuracy"]]
        values["test_accuracy_last_ten"] = None if math.isnan(mean := fmean(last_ten)) else mean
        values["test_accuracy_at_best_val"] = best and (values if best["step"] == trainer.global_step else best).get(
            "test_accuracy", self._best_test_accuracy
        )
        values["test_accuracy_by_class"] = dict(zip(method.classes, self._scores[0].per_class(), strict=True))
        return values

    def _finish_checkpoints(self, trainer: Any, method: Any) -> None:
        """Calibrate "none of these" for the best and the final weights, and score the best on the test set."""
        self._best_test_accuracy = None
        clean = self.table[self.table["verdict"] == "clean"]
        best = checkpoint_at(trainer, self.folder / "best.ckpt")
        if best is not None and best["global_step"] != trainer.global_step:
            with weights_of(best, method):
                store_calibration(trainer, self.folder / "best.ckpt", calibration(method, clean))
                is_scored = any(row["step"] == best["global_step"] and "test_accuracy" in row for row in self.history)
                if self._test_feeds and not is_scored:
                    self._best_test_accuracy = method.score(self._test_feeds[0]).summary("test")["test_accuracy"]
        method.calibration = calibration(method, clean)
        for name in ("last.ckpt", "best.ckpt"):
            store_calibration(trainer, self.folder / name, method.calibration, only_at_step=trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "settings": self.settings}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
