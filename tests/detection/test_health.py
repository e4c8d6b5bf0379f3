"""A run that cannot be believed says so."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.callbacks import LambdaCallback

import lnoise
from lnoise.detection import health
from lnoise.detection.scores import Scores
from tests.helpers import METHODS, TINY, arrays, cli, data, fit, method, refusal, summary

pytestmark = pytest.mark.filterwarnings("ignore:the run")


def command(content, *options):
    np.savez("a.npz", **content)
    run = ["--trainer.max_epochs=4", "--trainer.default_root_dir=out", "--optimizer=Adam", "--optimizer.lr=0.03"]
    return ["fit", "--data=Arrays", "--data.train=a.npz", "--data.batch_size=32", TINY, *run, *options]


def scores(predicted, labels, classes):
    made = Scores(classes, torch.device("cpu"))
    made.add(torch.eye(classes)[torch.as_tensor(predicted)], torch.as_tensor(labels))
    return made


@pytest.mark.parametrize("name", METHODS)
def test_weights_that_are_not_finite_stop_the_run_and_spare_the_last_checkpoint(name):
    def spoil(trainer, model, batch, number):
        if model.in_final_stage and model.epoch == 2:
            next(model.parameters()).data.fill_(torch.nan)

    with pytest.raises(lnoise.RunError, match="diverged in epoch 2"):
        fit(method(name), callbacks=[LambdaCallback(on_train_batch_start=spoil)])
    assert all(tensor.isfinite().all() for tensor in torch.load("out/last.ckpt")["state_dict"].values())
    assert not Path("out/summary.json").exists()


def test_a_long_epoch_that_diverges_is_not_finished():
    model = method("CrossEntropy", optimizer=partial(torch.optim.SGD, lr=torch.inf))
    with pytest.raises(lnoise.RunError, match="diverged"):
        fit(model, data(train=arrays(500), batch_size=2))
    assert model.batch_number < health.STEPS_BETWEEN_CHECKS


@pytest.mark.parametrize("name", ["CrossEntropy", "Triage"])
def test_divergence_gets_one_line(name):
    wild = ["--model.network=FastCNN", "--model.network.width=0.1", "--optimizer=SGD", "--optimizer.lr=1e12"]
    assert "diverged" in refusal(*command(arrays(200), f"--model={name}", *wild))
    assert not Path("out/label_issues.csv").exists()


@pytest.mark.parametrize(
    ("options", "spoil", "problem"),
    [
        (["--model=CrossEntropy"], lambda content: np.random.default_rng(0).shuffle(content["labels"]), "than chance"),
        (["--model=CrossEntropy"], lambda content: content["images"].fill(9), "has collapsed"),
        (["--model=DivideMix", "--model.clean_threshold=1"], lambda content: None, "kept no image"),
    ],
)
def test_a_failed_run_says_so_everywhere_and_judges_no_image(options, spoil, problem):
    content = arrays(900)
    spoil(content)
    assert problem in refusal(*command(content, *options))
    assert summary()["health"]["status"] == "failed"
    assert summary()["estimated_noise_rate"] is None
    assert problem in Path("out/report.html").read_text()
    assert set(pd.read_csv("out/label_issues.csv")["verdict"]) == {"unjudged"}
    with pytest.warns(UserWarning, match=problem):
        cli("export", "--ckpt_path=out/last.ckpt", "--out=model.pt2")


def test_a_run_that_learns_under_heavy_noise_is_sound():
    cli(*command(arrays(900), "--model=CrossEntropy", "--data.noise=Symmetric", "--data.noise.rate=0.4"))
    assert summary()["health"] == {"status": "sound", "problems": []}


@given(st.integers(2, 100), st.integers(0, 1000))
def test_guessing_is_never_sound_on_a_test_set_and_learning_always_is(classes, seed):
    rng, labels = np.random.default_rng(seed), np.arange(3000) % classes
    guesses = rng.integers(classes, size=len(labels))
    memorised, learnt = scores(labels, labels, classes), np.where(rng.random(len(labels)) < 0.3, labels, guesses)
    assert health.assess(memorised, None, scores(guesses, labels, classes), [], 1000, False).status == "failed"
    assert health.assess(memorised, None, scores(learnt, labels, classes), [], 1000, False).status == "sound"


def test_a_run_that_has_lost_its_lead_or_only_tried_the_command_is_doubtful():
    labels = np.arange(1000) % 10
    weak = scores(np.where(np.arange(1000) < 120, labels, labels[::-1] * 3 % 10), labels, 10)
    history = [{"epoch": 3, "val_accuracy": 0.6}]
    assert "fell from 60.0% in epoch 3" in health.assess(weak, weak, None, history, 1000, False).message
    collapsed = scores(labels * 0, labels, 10)
    assert health.assess(collapsed, None, None, [], health.TRIAL_STEPS - 1, False).status == "doubtful"
