"""The papers' plots, from finished runs."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from lnoise.storage import files
from lnoise.sweeps.plan import Plan
from lnoise.sweeps.tabulate import curve


def _panels(count: int, per_line: int, plan: Plan) -> tuple[Figure, Any]:
    shape = math.ceil(count / per_line), min(count, per_line)
    figure = Figure((4.2 * max(2, shape[1]), 3.3 * shape[0] + 0.4), layout="constrained")
    figure.suptitle(f"{plan.table.title} ({plan.scale or 'full length'})", wrap=True)
    return figure, [figure.add_subplot(*shape, place + 1) for place in range(count)]


def accuracy_curves(plan: Plan, lines: pd.DataFrame) -> Figure:
    """A panel for each row, with each column's mean over the seeds and a band of one deviation."""
    runs = plan.runs()
    colours = {column: f"C{place}" for place, column in enumerate(plan.table.columns)}
    figure, panels = _panels(lines["row"].nunique(), 4, plan)
    for panel, (row, cells) in zip(panels, lines.groupby("row", sort=False), strict=True):
        for column in cells["column"]:
            finished = [run for seed in plan.seeds if (run := runs[row, column, seed]).is_finished]
            seeds = pd.concat([curve(run, plan.table.metric) for run in finished], axis=1)
            epochs = seeds.index + 1
            mean = seeds.mean(axis=1)
            spread = seeds.std(axis=1).fillna(0)
            panel.plot(epochs, mean, label=column, color=colours[column], marker="." if len(mean) < 30 else "")
            panel.fill_between(epochs, mean - spread, mean + spread, color=colours[column], alpha=0.2, linewidth=0)
        panel.set(title=row, xlabel="epoch", ylabel="test accuracy (%)")
        panel.legend(fontsize="x-small")
    return figure


def ablation(plan: Plan, lines: pd.DataFrame) -> Figure:
    """Accuracy against the setting that the columns vary."""
    figure, (panel,) = _panels(1, 1, plan)
    for row, cells in lines.groupby("row", sort=False):
        panel.errorbar(
            cells["column"].astype(float), cells["mean"], cells["deviation"].fillna(0), label=row, marker="o"
        )
    panel.set(xlabel=plan.table.x_axis, ylabel="test accuracy (%)")
    panel.legend(fontsize="x-small")
    return figure


def soft_labels(plan: Plan) -> Figure | None:
    """The soft labels at the end of the warm-up, beside the noise that was injected."""
    summaries = {
        f"{row}: {column}": run.summary
        for (row, column, seed), run in plan.runs().items()
        if run.is_finished and seed == plan.seeds[0]
    }
    matrices = [
        (f"{name}\n{key.replace('_', ' ')}", summary[key])
        for name, summary in summaries.items()
        if "soft_labels_after_warm_up" in summary
        for key in ("noise_matrix", "soft_labels_after_warm_up")
    ]
    if not matrices:
        return None
    figure, panels = _panels(len(matrices), 4, plan)
    for panel, (title, matrix) in zip(panels, matrices, strict=True):
        figure.colorbar(panel.imshow(matrix, cmap="Blues", vmin=0))
        panel.set_title(title, fontsize="small")
    return figure


def write_plots(plan: Plan, lines: pd.DataFrame, stem: Path) -> None:
    figures = {"curves": accuracy_curves(plan, lines), "soft-labels": soft_labels(plan)}
    for name, figure in (figures | {"ablation": ablation(plan, lines) if plan.table.x_axis else None}).items():
        if figure is not None:
            with files.atomic(stem.with_name(f"{stem.name}-{name}.png")) as scratch:
                figure.savefig(scratch, dpi=130)
