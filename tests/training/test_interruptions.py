"""Runs that are stopped, killed or started twice."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import LambdaCallback

import lnoise
from tests.helpers import ROOT, TINY, assert_same, cli, data_arguments, fit, method, summary


class Terminating(Callback):
    def on_train_batch_start(self, trainer, model, batch, number):
        if model.epoch == 2:
            os.kill(os.getpid(), signal.SIGTERM)


def test_sigterm_fails_and_the_checkpoint_is_unfinished_until_resumed():
    run = ["--trainer.max_epochs=8", "--trainer.default_root_dir=out", f"--trainer.callbacks={__name__}.Terminating"]
    line = [sys.executable, "-m", "lnoise", "fit", "--model=CrossEntropy", TINY, *data_arguments(), *run]
    done = subprocess.run(line, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, check=False)
    assert done.returncode == 128 + signal.SIGTERM
    # Without a terminal: a line for each epoch, and no bar.
    printed = (done.stdout + done.stderr).splitlines()
    assert [text.partition(":")[0] for text in printed if "Epoch" in text] == ["Epoch 1/8", "Epoch 2/8"]
    assert printed[-1].startswith("lnoise: error: stopped by SIGTERM")

    for command in (["predict"], ["export", "--out=model.pt2"]):
        with pytest.warns(UserWarning, match=r"unfinished \(2 of 8 epochs\)"):
            cli(*command, "--ckpt_path=out/last.ckpt")
    cli("fit", "--ckpt_path=out/last.ckpt")
    assert "unfinished" not in (lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt").caution or "")


@pytest.mark.parametrize("name", ["Triage", "GRIP", "MInsCorr", "S2E"])
@pytest.mark.parametrize("killed_in", ["callbacks.results.conclusion.Samples", "report.results.write_page"])
def test_resuming_finishes_a_run_that_was_killed_after_its_last_epoch(name, killed_in):
    fit(method(name), folder="whole")
    with patch(f"lnoise.{killed_in}", side_effect=MemoryError), pytest.raises(MemoryError):
        fit(method(name))
    assert not Path("out/summary.json").exists()
    fit(method(name), ckpt_path="out/last.ckpt")
    assert {path.name for path in Path("out").iterdir()} == {path.name for path in Path("whole").iterdir()}
    assert summary() | {"train_seconds": 0} == summary("whole") | {"train_seconds": 0}
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{folder}/label_issues.csv") for folder in ("out", "whole")))
    for file in ("last.ckpt", "best.ckpt"):
        assert_same(*(torch.load(f"{folder}/{file}")["lnoise"]["calibration"] for folder in ("out", "whole")))


def test_a_second_resume_of_one_checkpoint_is_refused():
    def resume_again(*_):
        with pytest.raises(lnoise.InputError, match="another fit is writing to out"):
            fit(method("CrossEntropy"), ckpt_path="out/last.ckpt", max_epochs=6)
        refused.append(True)

    refused = []
    fit(method("CrossEntropy"))
    fit(
        method("CrossEntropy"),
        ckpt_path="out/last.ckpt",
        max_epochs=5,
        callbacks=[LambdaCallback(on_train_epoch_start=resume_again)],
    )
    assert refused
    assert summary()["epochs"] == 5
