"""Whether a run can be believed. Every method is judged here, by the same rules."""

import math
from dataclasses import dataclass, field
from typing import Literal

from scipy.special import bdtr, bdtrc
from torch import Tensor, nn

from lnoise.detection.scores import Scores
from lnoise.errors import RunError

STEPS_BETWEEN_CHECKS = 50
# A run shorter than this only tries the command out, and is not expected to learn.
TRIAL_STEPS = 50
SIGNIFICANCE = 0.025
# A model is at chance only if enough images were scored to rule out this share of the way from chance to 100%.
USEFUL_LEAD = 0.2
# On true labels, a network that has learnt nothing can beat chance a little, just by putting like images together.
LUCKY_FACTOR = 1.5
LUCKY_LEAD = 0.15
# A class is abandoned if it is predicted this rarely for the number of its labels.
ABANDONED = 0.05
COLLAPSED = 2 / 3


@dataclass
class Health:
    """`failed` runs offer no verdicts, and fail on the command line. `doubtful` ones say why wherever they show."""

    status: Literal["sound", "doubtful", "failed"] = "sound"
    problems: list[str] = field(default_factory=list)

    @property
    def is_failed(self) -> bool:
        return self.status == "failed"

    @property
    def message(self) -> str:
        opening = "the run failed" if self.is_failed else "the run is doubtful"
        return f"{opening}: {'; '.join(self.problems)}"

    @property
    def caution(self) -> str | None:
        return None if self.status == "sound" else self.message


def require_finite(epoch: int, *figures: Tensor, network: nn.Module | None = None) -> None:
    """Stop the run unless the figures and the network's weights are all finite."""
    checks = [tensor.isfinite().all() for tensor in (*figures, *(network.parameters() if network else ()))]
    # A buffer may be a mask of infinities.
    checks += [~buffer.isnan().any() for buffer in (network.buffers() if network else ())]
    if not all(checks):
        raise RunError(
            f"training diverged in epoch {epoch}: the loss or the weights are no longer finite. Lower the learning "
            "rate or set --trainer.gradient_clip_val. The checkpoints, if any, are from before that"
        )


def assess(
    train: Scores, val: Scores | None, test: Scores | None, history: list[dict[str, float]], steps: float, starved: bool
) -> Health:
    """Judge a finished run by its final model's scores, and by the rows of its last stage.

    Args:
        starved: Whether the method trusted no label in the last epoch.
    """
    failures = ["the method kept no image in its last epoch"] if starved else []
    doubts = []
    held_out = [(name, scores) for name, scores in (("validation", val), ("test", test)) if scores is not None]
    if collapse := _collapse(train):
        failures.append(collapse)
    elif not _beats_chance(train) and _is_at_chance(train):
        failures.append(f"the model is no better than chance ({_against_chance('training', train)})")
    elif held_out and not any(_beats_chance(scores, true_labels=scores is test) for _, scores in held_out):
        if at_chance := [_against_chance(*part) for part in held_out if _is_at_chance(part[1])]:
            failures.append(f"the model is no better than chance ({at_chance[0]})")
        else:
            doubts.append(f"the model is not shown to be better than chance ({_against_chance(*held_out[0])})")
    if val is not None and (decline := _decline(val, history)):
        doubts.append(decline)
    if failures and steps < TRIAL_STEPS:
        return Health("doubtful", [*failures, *doubts, f"it trained for only {steps:.0f} steps"])
    return Health("failed" if failures else "doubtful" if doubts else "sound", failures + doubts)


def _beats_chance(scores: Scores, true_labels: bool = False) -> bool:
    bar = min(LUCKY_FACTOR * scores.chance, scores.chance + LUCKY_LEAD * (1 - scores.chance))
    return bool(bdtrc(scores.correct - 1, scores.count, bar if true_labels else scores.chance) < SIGNIFICANCE)


def _is_at_chance(scores: Scores) -> bool:
    useful = scores.chance + USEFUL_LEAD * (1 - scores.chance)
    return scores.chance < 1 and bool(bdtr(scores.correct, scores.count, useful) < SIGNIFICANCE)


def _against_chance(name: str, scores: Scores) -> str:
    return f"{scores.correct / scores.count:.1%} on {scores.count:,} {name} images, where chance is {scores.chance:.1%}"


def _collapse(train: Scores) -> str | None:
    labelled, predicted = train.class_sizes()
    abandoned = predicted < ABANDONED * labelled
    classes = int((labelled > 0).sum())
    in_use = classes - int(abandoned.sum())
    if (classes > 1 and int((predicted > 0).sum()) == 1) or labelled[abandoned].sum() > COLLAPSED * train.count:
        return f"the model has collapsed, and predicts only {max(1, in_use)} of the {classes} classes"
    return None


def best_epoch(history: list[dict[str, float]]) -> dict[str, float] | None:
    """The first row with the highest validation accuracy."""
    return max((row for row in history if "val_accuracy" in row), key=lambda row: row["val_accuracy"], default=None)


def _decline(val: Scores, history: list[dict[str, float]]) -> str | None:
    """Half of the best epoch's lead over chance is gone, and that is more than the sample's own scatter."""
    best = best_epoch(history)
    if best is None:
        return None
    top = best["val_accuracy"]
    final = val.correct / val.count
    if top - final > max((top - val.chance) / 2, 3 * math.sqrt(2 * top * (1 - top) / val.count), 3 / val.count):
        return f"validation accuracy fell from {top:.1%} in epoch {best['epoch']} to {final:.1%}, so prefer best.ckpt"
    return None
