"""The files that a fit leaves in its run folder."""

import json
import math
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lnoise import files, health, ranks, run_folder, speed
from lnoise.callbacks import handover
from lnoise.callbacks.calibration import calibration, checkpoint_at, finish_checkpoint, weights_of
from lnoise.callbacks.correction_switch import CorrectionSwitch
from lnoise.errors import require_range
from lnoise.feed import Feed
from lnoise.report import issues
from lnoise.report.catalogue import Catalogue, by_split
from lnoise.report.page import write_page

FORMAT_VERSION = 1
MAX_LISTED_CLASSES = 100
PRINTED = ("train_loss", "val_accuracy", "kept_fraction")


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
        self.arguments: dict[str, Any] = {}
        self.prints_epochs = False
        # A file through which rank 0 of a notebook's DDP fit hands the results back.
        self.handover: Path | None = None
        self._lock: ExitStack | None = None

    def on_fit_start(self, trainer: Any, method: Any) -> None:
        if method.started_stage is None:
            self.history = []
        self._test_feeds: list[Feed] = getattr(trainer.datamodule, "test_sets", [])
        self._scored_step, self.summary = -1, {}

    def on_train_start(self, trainer: Trainer, method: Any) -> None:
        # Only now, so that input which is refused leaves no folder behind.
        self._enter_folder(trainer)
        self.on_train_epoch_start(trainer, method)

    def _enter_folder(self, trainer: Trainer) -> None:
        def claim() -> Path:
            folder = run_folder.claim(Path(trainer.default_root_dir), self.resumed_from, self.always_number)
            self._lock = ExitStack()
            self._lock.enter_context(run_folder.occupied(folder))
            if self.config is not None:
                files.write_text(folder / "config.yaml", self.config)
            return folder

        self.folder = ranks.on_first(trainer, claim)
        for callback in getattr(trainer, "run_checkpoints", []):
            callback.dirpath = str(self.folder.resolve())
        rank_zero_info(f"Writing this run to {self.folder}")

    def teardown(self, trainer: Trainer, method: Any, stage: str) -> None:
        if self._lock is not None:
            self._lock.close()
        self._lock = None

    def on_exception(self, trainer: Trainer, method: Any, exception: BaseException) -> None:
        self.teardown(trainer, method, "fit")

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
        self._write_metrics(trainer)
        if self.prints_epochs:
            stage = "" if method.in_final_stage else f"Stage {method.stage + 1}, "
            figures = ", ".join(f"{name} {row[name]:.4f}" for name in PRINTED if name in row)
            rank_zero_info(f"{stage}Epoch {method.epoch + 1}/{method.epochs}: {figures} ({row['seconds']:.1f} s)")

    def _write_metrics(self, trainer: Trainer) -> None:
        ranks.on_first(trainer, lambda: files.write_csv(self.folder / "metrics.csv", pd.DataFrame(self.history)))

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
        with method.scoring_once():
            method.health = self._health(trainer, method)
            judged = method.verdicts(feeds, labels)
        is_failed = method.health.status == "failed"
        method.caution = method.health.caution
        self.table = catalogue.complete(issues.withheld(judged) if is_failed else judged)
        self._finish_checkpoints(trainer, method)
        self.summary = {
            "format": FORMAT_VERSION,
            "method": type(method).__name__,
            "health": vars(method.health),
            "classes": method.classes,
            "train_samples": len(method.feed.index),
            "epochs": len(self._last_stage(method)),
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
            self.summary |= issues.detection_quality(self.table, truth.corrupted.cpu().numpy())
            if "warm_soft_labels" in method.bank and method.num_classes <= MAX_LISTED_CLASSES:
                self.summary["noise_matrix"] = truth.matrix(method.feed).tolist()
                self.summary["soft_labels_after_warm_up"] = method.bank["warm_soft_labels"].tolist()
        ranks.on_first(trainer, lambda: self._write_results(trainer, method, catalogue))

    def _last_stage(self, method: Any) -> list[dict[str, float]]:
        return [row for row in self.history if row["stage"] == method.started_stage]

    def _health(self, trainer: Trainer, method: Any) -> health.Health:
        feeds = [feed for feed in (method.feed, method.validation_feed) if feed is not None]
        health.require_finite(method.epoch, *map(method.final_logits, feeds))
        train, *held_out = (method.scores_of(method.final_logits(feed), feed) for feed in feeds)
        val = held_out[0] if held_out else None
        self._test(method)
        test = self._scores[0] if self._scores else None
        rows = self._last_stage(method)
        earlier_steps = max((row["step"] for row in self.history if row not in rows), default=0)
        return health.assess(train, val, test, rows, trainer.global_step - int(earlier_steps), method.is_starved())

    def _write_results(self, trainer: Trainer, method: Any, catalogue: Catalogue) -> None:
        files.write_csv(self.folder / "label_issues.csv", self.table)
        self._write_page(trainer, method, catalogue)
        # Last, since it marks the run as finished.
        files.write_json(self.folder / "summary.json", self.summary)

    def on_fit_end(self, trainer: Trainer, method: Any) -> None:
        if not self.summary and not self._last_stage(method):
            return
        if not self.summary and ranks.on_first(trainer, lambda: self._is_finished(method)):
            rank_zero_info("This run is already complete; raise max_epochs to train on.")
        else:
            if not self.summary:
                self._finish_late(trainer, method)
            self._announce()
        if method.caution:
            rank_zero_warn(method.caution)
        if self.handover and trainer.is_global_zero:
            handover.write(self.handover, self, method)

    def _is_finished(self, method: Any) -> bool:
        """Whether the folder that the run was resumed from has the results of its last epoch."""
        folder = self.resumed_from.parent if self.resumed_from else self.folder
        if not all((folder / name).exists() for name in ("label_issues.csv", "report.html", "summary.json")):
            return False
        return json.loads((folder / "summary.json").read_bytes()).get("epochs") == len(self._last_stage(method))

    def _finish_late(self, trainer: Any, method: Any) -> None:
        """The run was killed after its last epoch. With none left to train, Lightning skips the training hooks."""
        self._enter_folder(trainer)
        self._write_metrics(trainer)
        is_saved = ranks.on_first(trainer, (self.folder / "last.ckpt").exists)
        if getattr(trainer, "run_checkpoints", None) and not is_saved:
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

    def _write_page(self, trainer: Any, method: Any, catalogue: Catalogue) -> None:
        switches = [callback for callback in trainer.callbacks if isinstance(callback, CorrectionSwitch)]
        write_page(
            self.folder / "report.html",
            self.table,
            self.summary,
            catalogue,
            history=self._last_stage(method),
            soft_labels=method.bank.get("soft_labels"),
            corrected=[example for switch in switches for example in switch.examples(method)],
        )

    def _accuracies(self, trainer: Any, method: Any) -> dict[str, Any]:
        rows = self._last_stage(method)
        values: dict[str, Any] = {k: v for row in rows[-1:] for k, v in row.items() if k.startswith(("val_", "test_"))}
        best = health.best_epoch(rows)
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
                finish_checkpoint(trainer, self.folder / "best.ckpt", calibration(method, clean), method.health)
                is_scored = any(row["step"] == best["global_step"] and "test_accuracy" in row for row in self.history)
                if self._test_feeds and not is_scored:
                    self._best_test_accuracy = method.score(self._test_feeds[0]).summary("test")["test_accuracy"]
        method.calibration = calibration(method, clean)
        for name in ("last.ckpt", "best.ckpt"):
            finish_checkpoint(trainer, self.folder / name, method.calibration, method.health, trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "settings": self.settings, "arguments": self.arguments}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
