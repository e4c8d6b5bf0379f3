import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

import lnoise
from lnoise.cli import main
from tests.helpers import TINY, arrays, assert_same, cli, data_arguments, refusal, summary

NOISE = ["--data.noise+=Symmetric", "--data.noise.rate=0.3", "--data.noise+=Gaussian", "--data.noise.rate=0.2"]


@pytest.fixture
def command():
    command = ["fit", TINY, *data_arguments(), *NOISE, "--trainer.max_epochs=4", "--trainer.default_root_dir=out"]
    cli(*command)
    return command


def test_the_checkpoint_alone_serves_the_other_commands(command, capsys):
    for name, metric in (("validate", "val_loss"), ("test", "test_loss")):
        cli(name, "--ckpt_path=out/last.ckpt")
        assert float(re.search(rf"{metric}\D+([\d.]+)", capsys.readouterr().out)[1]) == pytest.approx(summary()[metric])
    np.savez("new.npz", images=arrays(5)["images"])
    cli("predict", "--ckpt_path=out/last.ckpt")
    cli("predict", "--ckpt_path=out/last.ckpt", "--data.predict=new.npz")
    assert len(pd.read_csv("out/predictions.csv")) == 19
    new = pd.read_csv("out/predictions_2.csv")
    assert list(new)[:5] == ["index", "path", "label", "confidence", "verdict"]
    assert new.filter(like="confidence").sum(axis=1).tolist() == pytest.approx([1] * 5, abs=1e-4)


def test_the_saved_config_repeats_the_run(command):
    cli("fit", "--config=out/config.yaml")
    assert summary()["expected_noise_rate"] == 0.44
    assert_same(*(torch.load(f"{folder}/last.ckpt")["state_dict"] for folder in ("out", "out/run_2")))


def test_resuming_honours_or_refuses_each_argument(command):
    cli(*command, "--ckpt_path=out/last.ckpt")
    cli(*command, "--ckpt_path=out/last.ckpt", "--trainer.max_epochs=5")
    cli("fit", "--ckpt_path=out/last.ckpt", "--trainer.max_epochs=6", "--data.batch_size=40")
    assert pd.read_csv("out/metrics.csv")["step"].tolist() == [3, 6, 9, 12, 15, 16]
    assert "`momentum` is 0.9" in refusal("fit", "--ckpt_path=out/last.ckpt", "--model.momentum=0.9")
    assert "of Triage, not of CrossEntropy" in refusal("fit", "--ckpt_path=out/last.ckpt", "--model=CrossEntropy")


@pytest.mark.parametrize("prefix", ["", "model."])
def test_any_optimiser_and_scheduler(prefix):
    options = ["optimizer=RMSprop", "optimizer.lr=0.5", "lr_scheduler=ExponentialLR", "lr_scheduler.gamma=0.1"]
    cli("fit", TINY, *data_arguments(), *(f"--{prefix}{option}" for option in options), "--trainer.max_epochs=2")
    cli("fit", "--ckpt_path=runs/run_1/last.ckpt", "--trainer.max_epochs=3")
    assert pd.read_csv("runs/run_1/metrics.csv")["lr"].tolist() == [0.5, 0.05, 0.005]
    assert "square_avg" in torch.load("runs/run_1/last.ckpt")["optimizer_states"][0]["state"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data.train=range.npz", "sample 2 of range.npz has label 2, outside 0 to 1"),
        ("--data.train=damaged.npz", "damaged.npz is damaged"),
        ("--data.train=missing.npz", "there is no file missing.npz"),
        ("--data.noise=Symmetric --data.noise.rate=1.5", "rate must be between 0 and 1, not 1.5"),
        ("--data.noise+=Symmetric --data.noise.rate=40", "rate must be between 0 and 1, not 40"),
        ("--data.noise=Symmetric", "rate"),
        ("--data.noise=Symetric", "Symetric"),
        ("--data.noise=OwnImages --data.noise.rate=0.9 --data.noise.path=b.npz", "needs 38 outside images, but has 19"),
        ("--data.noise=ImageNet32Images --data.noise.rate=0.1", "ImageNet32 is missing"),
        ("--data.val_fraction=1", "val_fraction must be"),
        ("--model=MentorNet", "needs --model.noise_rate"),
        ("--model=MentorNet --model.noise_rate=1.2", "noise_rate must be between 0 and 1"),
        ("--model=MInsCorr --model.noise_rate=0.2 --model.correction_epoch=40", "past the last epoch, 39"),
        ("--model=S2E --data.val_fraction=0", "needs a validation split"),
        ("--model=GRIPP", "GRIPP"),
        ("--model.network=resnet19", "'resnet19' is not"),
        ("--ckpt_path=a.npz", "not an lnoise checkpoint"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message):
    np.savez("range.npz", **arrays() | {"classes": ["a", "b"]})
    Path("damaged.npz").write_bytes(Path("range.npz").read_bytes()[:999])
    line = refusal("fit", *data_arguments(), *arguments.split())
    assert message in line
    assert len(line) < 300
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--help"], ["MInsCorr", "CIFAR10", "Symmetric"]), (["--model.help", "SInsCorr"], ["T_c", "rounds", "timm"])],
)
def test_help_names_the_choices(arguments, words, capsys):
    with pytest.raises(SystemExit):
        cli("fit", *arguments)
    shown = capsys.readouterr().out
    assert all(word in shown for word in words)
    assert len(shown.splitlines()) < 70


def test_the_version(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"lnoise {version('lightning-lnoise')}\n" == f"lnoise {lnoise.__version__}\n"


@pytest.mark.parametrize("arguments", ["test", "export --out=model.pt2"])
def test_a_checkpoint_is_read_once(command, arguments):
    with patch.object(torch, "load", wraps=torch.load) as load:
        cli(*arguments.split(), "--ckpt_path=out/last.ckpt")
    assert load.call_count == 1


def test_an_audit_of_features_does_without_lightning():
    np.savez("features.npz", features=np.random.default_rng(0).random((40, 4)), labels=np.arange(40) % 2)
    line = [sys.executable, "-X", "importtime", "-m", "lnoise", "audit", "features.npz"]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "torch" in imported
    assert not {"lightning", "torchvision"} & set(imported)
