"""Runs that were written by earlier releases open, predict the same and resume."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from lnoise.methods.loading import load_method
from tests.helpers import assert_same, cli
from tests.released.runs import EPOCHS, write_inputs

KEPT = sorted(Path(__file__).parent.glob("format_*/*"))
# Their equations have changed since, so they carry on to other weights.
CHANGED = {"format_1/grip", "format_1/search"}


def name_of(folder):
    return f"{folder.parent.name}/{folder.name}"


def each(folders):
    return pytest.mark.parametrize("kept", folders, ids=name_of)


@pytest.fixture(autouse=True)
def _in_place(kept, tmp_path):
    write_inputs(tmp_path)
    shutil.copytree(kept, "run")


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@each(KEPT)
def test_it_opens_and_predicts_the_same(kept):
    model = load_method("run/last.ckpt")
    assert (type(model).__name__, model.classes) == (summary(kept)["method"], summary(kept)["classes"])
    cli("predict", "--ckpt_path=run/last.ckpt", "--trainer.precision=32-true", "--output.path=now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(kept / "predictions.csv"), atol=1e-4)


@each(KEPT)
def test_a_finished_run_trains_on(kept):
    # The length of S2E's trials is given, so that they do not stretch with the run.
    cli("fit", "--ckpt_path=run/last.ckpt", f"--trainer.max_epochs={EPOCHS + 1}")
    before, after = pd.read_csv(kept / "metrics.csv"), pd.read_csv("run/metrics.csv")
    pd.testing.assert_frame_equal(after[:-1][before.columns], before, check_dtype=False)
    assert summary("run")["epochs"] == EPOCHS + 1
    assert set(summary(kept)) <= set(summary("run"))


@each([folder for folder in KEPT if (folder / "middle.ckpt").exists()])
def test_an_unfinished_run_carries_on(kept):
    cli("fit", "--ckpt_path=run/middle.ckpt")
    assert summary("run/run_2")["epochs"] == EPOCHS
    if name_of(kept) not in CHANGED:
        weights = (list(load_method(f"{folder}/last.ckpt").parameters()) for folder in ("run/run_2", "run"))
        # Adam and Muon magnify the rounding of another processor.
        assert_same(*map(torch.nn.utils.parameters_to_vector, ([w.contiguous() for w in ws] for ws in weights)), 0.05)
