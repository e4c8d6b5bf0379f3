"""The page's tables and charts, as plain data for its template."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch

from lnoise.core.feed import Feed, Labelled
from lnoise.core.samples import Samples
from lnoise.report.sections import Strips
from lnoise.report.thumbnails import data_url, lossless_url

MAX_TABLE_CLASSES = 20
MAX_HEATMAP_SIDE = 600
MAX_PAIRS = 20
MAX_DUPLICATES = 200
CHART_WIDTH = 420
CHART_HEIGHT = 170
CURVES = {
    "Accuracy": ("train_accuracy", "val_accuracy", "test_accuracy", "kept_fraction"),
    "Loss": ("train_loss", "val_loss"),
}


def class_counts(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each class's count of each verdict, the most flagged class first."""
    counts = table.groupby(["given_label", "verdict"]).size().unstack(fill_value=0)
    total = counts.sum(axis=1)
    counts = counts.assign(total=total, flagged=1 - (counts.get("clean", 0) + counts.get("unjudged", 0)) / total)
    return counts.sort_values("flagged", ascending=False, kind="stable").reset_index().to_dict("records")


def matrix(values: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """A table for few classes and a picture for many, with the largest entries off the diagonal."""
    shades = np.sqrt(values / values.sum(1, keepdims=True).clip(1e-12))
    apart = np.where(np.eye(len(values), dtype=bool), 0, values).ravel()
    largest = [place for place in np.argsort(-apart, kind="stable")[:MAX_PAIRS] if apart[place] > 0]
    pairs = [(classes[place // len(classes)], classes[place % len(classes)], apart[place]) for place in largest]
    if len(classes) <= MAX_TABLE_CLASSES:
        rows = [list(zip(*row, strict=True)) for row in zip(values.tolist(), shades.tolist(), strict=True)]
        return {"rows": list(zip(classes, rows, strict=True))}
    colours = 1 - torch.from_numpy(shades) * torch.tensor([0.85, 0.6, 0.25])[:, None, None]
    return {"picture": lossless_url(colours, max(1, MAX_HEATMAP_SIDE // len(classes))), "pairs": pairs}


def confusion(counts: dict[str, dict[str, int]], classes: list[str]) -> dict[str, Any]:
    number_of = {name: number for number, name in enumerate(classes)}
    values = np.zeros((len(classes),) * 2, np.float32)
    for given, row in counts.items():
        values[number_of[given], [number_of[name] for name in row]] = list(row.values())
    return matrix(values, classes)


def curves(history: list[dict[str, float]]) -> list[dict[str, Any]]:
    charts = []
    for title, names in CURVES.items():
        series = {
            name: [(epoch, row[name]) for epoch, row in enumerate(history) if math.isfinite(row.get(name, math.nan))]
            for name in names
        }
        if values := [value for points in series.values() for _, value in points]:
            low, high = (0, 1) if title == "Accuracy" else (min(0, *values), max(*values, 1e-6))
            across = CHART_WIDTH / max(1, len(history) - 1)
            down = CHART_HEIGHT / (high - low)
            lines = [
                (name, [(round(epoch * across, 1), round((high - value) * down, 1)) for epoch, value in points])
                for name, points in series.items()
                if points
            ]
            charts.append({"title": title, "low": low, "high": high, "epochs": len(history), "lines": lines})
    return charts


def strips(section: Strips) -> list[tuple[str, dict[str, str]]]:
    """Each strip's caption, and its pictures as URLs."""
    return [
        (strip.caption, {name: lossless_url(pixels[:3].expand(3, -1, -1)) for name, pixels in strip.pictures.items()})
        for strip in section.strips
    ]


def duplicate_groups(conflicts: pd.DataFrame, samples: Samples[Labelled]) -> list[list[dict[str, Any]]]:
    """The first groups, each with its first few members."""
    shown = conflicts.groupby(["group", "split", "label"]).head(3).groupby("group").head(8).head(MAX_DUPLICATES)
    parts = {"train": samples.train} | samples.others
    if feeds := {split: part for split, part in parts.items() if isinstance(part, Feed)}:
        pictures = zip(shown["split"], shown["index"], strict=True)
        shown = shown.assign(picture=[data_url(feeds[split].picture(position)) for split, position in pictures])
    return [rows.to_dict("records") for _, rows in shown.groupby("group")]
