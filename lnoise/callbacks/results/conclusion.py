"""What is drawn from a fit once it has ended: its health, its verdicts and its summary."""

import math
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from torch import Tensor

from lnoise.callbacks.phase import Phase
from lnoise.callbacks.results.checkpoints import RunCheckpoint
from lnoise.callbacks.results.epochs import Row, TestSets, rows_of_stage
from lnoise.core import hardware
from lnoise.core.lightning_internals import callbacks_of, datamodule_of
from lnoise.core.samples import Samples
from lnoise.core.truth import truth_of
from lnoise.detection import health, verdicts
from lnoise.detection.minimise import evenly
from lnoise.detection.probe import MAX_FITTED, sharpness
from lnoise.networks.predictor import FEWEST_HELD_OUT, calibrate
from lnoise.report.results import Results
from lnoise.report.sections import Section

if TYPE_CHECKING:
    from lnoise.methods import Method


class Conclusion:
    """Judges the run and every image, and gives the method its health. Every rank makes one."""

    def __init__(self, method: "Method", history: list[Row], tests: TestSets) -> None:
        self.method = method
        self.history = history
        self.rows = rows_of_stage(history, method.fitting.started_stage)
        self.tests = tests
        self._phases = [callback for callback in callbacks_of(method.trainer) if isinstance(callback, Phase)]
        self._test_accuracy_of_best: float | None = None

        samples = Samples(method.feed, method.fitting.validation_feed, tests.feeds, method.classes)
        with method.evaluation.scoring_once():
            self.health = self._assess()
            judged = method.verdicts(list(samples.parts.values()), samples.labels.to(method.device))
        method.health = self.health
        method.caution = self.health.caution
        self.results = Results(samples, verdicts.withheld(judged) if self.health.is_failed else judged)

    def _assess(self) -> health.Health:
        method = self.method
        evaluation = method.evaluation
        feeds = [feed for feed in (method.feed, method.fitting.validation_feed) if feed is not None]
        health.require_finite(method.epoch, *map(evaluation.final_logits, feeds))
        train, *validation = (evaluation.scores_of(evaluation.final_logits(feed), feed) for feed in feeds)
        earlier_steps = max((row["step"] for row in self.history if row not in self.rows), default=0)
        return health.assess(
            train,
            val=next(iter(validation), None),
            test=next(iter(self.tests.scores(method)), None),
            history=self.rows,
            steps=math.inf if method.is_solved else method.global_step - earlier_steps,
            starved=method.is_starved(),
        )

    def finish_checkpoints(self, folder: Path) -> None:
        """Calibrate the best and the final weights, and score the best on the test set if no epoch's row has."""
        method = self.method
        best = RunCheckpoint(method, folder / "best.ckpt")
        if best.step not in (None, method.global_step):
            with best.weights_in_use():
                best.finish(self._calibration(), self.health)
                is_scored = any(row["step"] == best.step and "test_accuracy" in row for row in self.history)
                if self.tests.feeds and not is_scored:
                    scores = method.evaluation.score(self.tests.feeds[0])
                    self._test_accuracy_of_best = scores.summary("test")["test_accuracy"]
        method.calibration = self._calibration()
        for checkpoint in (RunCheckpoint(method, folder / "last.ckpt"), best):
            if checkpoint.step == method.global_step:
                checkpoint.finish(method.calibration, self.health)

    def _calibration(self) -> dict[str, Tensor] | None:
        method = self.method
        table = self.results.table
        clean = table[table["verdict"].isin(() if self.health.is_failed else ("clean", "unjudged"))]
        validation = method.fitting.validation_feed
        found = calibrate(method.evaluation.logits_and_features, method.feed, validation, clean, method.num_classes)
        if validation is None or len(validation.index) < FEWEST_HELD_OUT or method.is_solved:
            return found
        index = validation.index[evenly(len(validation.index), MAX_FITTED)]
        logits = method.logits_of(validation, index=index).float().cpu()
        return (found or {}) | {"sharpness": sharpness(logits, validation.labels[index].cpu())}

    def summary(self) -> dict[str, Any]:
        method = self.method
        trainer = method.trainer
        entries = {
            "health": vars(self.health),
            "train_samples": len(method.feed.index),
            "epochs": len(self.rows),
            "train_seconds": sum(row["seconds"] for row in self.history),
            "precision": self._precision(),
            "ranks": trainer.world_size,
            "hardware": hardware.describe(method.device),
            **self._accuracies(),
            **method.findings(),
        }
        if truth := truth_of(datamodule_of(trainer)):
            entries["expected_noise_rate"] = truth.expected_rate
            entries["realised_noise_rate"] = truth.realised_rate
            entries |= verdicts.detection_quality(self.results.table, truth.corrupted.cpu().numpy())
        for phase in self._phases:
            entries |= phase.findings(method)
        return self.results.summary(type(method).__name__, entries)

    def _precision(self) -> str:
        asked = str(self.method.trainer.precision)
        return "32-true" if asked.endswith("mixed") and self.method.builder.falls_back_to_float32 else asked

    def _accuracies(self) -> dict[str, Any]:
        method = self.method
        latest = self.rows[-1] if self.rows else {}
        values: dict[str, Any] = {name: value for name, value in latest.items() if name.startswith(("val_", "test_"))}
        best = health.best_epoch(self.rows)
        if best is not None:
            values["best_val_accuracy"] = best["val_accuracy"]
            values["best_val_epoch"] = best["epoch"]
        if not self.tests.feeds:
            return values | {"note": "There is no test set. Accuracy is measured against labels that may be wrong."}
        values |= self.tests.figures(method)
        last_ten = fmean([*(row.get("test_accuracy", math.nan) for row in self.rows[-10:-1]), values["test_accuracy"]])
        values["test_accuracy_last_ten"] = None if math.isnan(last_ten) else last_ten
        at_best = values if best and best["step"] == method.global_step else best
        values["test_accuracy_at_best_val"] = at_best and at_best.get("test_accuracy", self._test_accuracy_of_best)
        by_class = self.tests.scores(method)[0].per_class()
        return values | {"test_accuracy_by_class": dict(zip(method.classes, by_class, strict=True))}

    def sections(self) -> list[Section]:
        of_phases = [section for phase in self._phases for section in phase.report_sections(self.method)]
        return [*self.method.report_sections(), *of_phases]
