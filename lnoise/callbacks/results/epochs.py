"""The rows of `metrics.csv`."""

import time
from typing import TYPE_CHECKING

from lightning import Trainer

from lnoise.core.feed import Feed
from lnoise.detection.scores import Scores

if TYPE_CHECKING:
    from lnoise.methods import Method

Row = dict[str, float]
PRINTED = ("train_loss", "val_accuracy", "kept_fraction")


class EpochMeter:
    """Measures the epoch that is starting."""

    def __init__(self, method: "Method") -> None:
        self.was_validated = False
        self._start = time.perf_counter()
        self._learning_rate = float(method.optimisation.learning_rate)

    def row(self, trainer: Trainer, method: "Method") -> Row:
        row = {"stage": method.stage, "epoch": method.epoch, "step": trainer.global_step, "lr": self._learning_rate}
        for name, value in trainer.callback_metrics.items():
            # Lightning still has an earlier epoch's.
            if self.was_validated or not name.startswith("val_"):
                row[name] = float(value)
        return row | {"seconds": time.perf_counter() - self._start}


class TestSets:
    """Scores a fit's test sets, once for each step."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self._scores: list[Scores] = []
        self._scored_step = -1

    def scores(self, method: "Method") -> list[Scores]:
        if self._scored_step != method.global_step:
            self._scores = [method.evaluation.score(feed) for feed in self.feeds]
            self._scored_step = method.global_step
        return self._scores

    def figures(self, method: "Method") -> Row:
        figures: Row = {}
        for number, (feed, scores) in enumerate(zip(self.feeds, self.scores(method), strict=True)):
            figures |= scores.summary(f"test_{feed.name}" if number else "test")
        return figures


def rows_of_stage(history: list[Row], stage: int | None) -> list[Row]:
    return [row for row in history if row["stage"] == stage]


def line_for(row: Row, method: "Method") -> str:
    """What is printed where there is no progress bar."""
    stage = "" if method.in_final_stage else f"Stage {method.stage + 1}, "
    figures = ", ".join(f"{name} {row[name]:.4f}" for name in PRINTED if name in row)
    return f"{stage}Epoch {method.epoch + 1}/{method.epochs}: {figures} ({row['seconds']:.1f} s)"
