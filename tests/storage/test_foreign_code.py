"""Opening a checkpoint imports and calls only what is allowed."""

import json
import sys
from pathlib import Path

import pytest
import torch

import lnoise
from lnoise.storage import allowed
from tests.helpers import cli, refusal, write_folder

FOREIGN = """
from pathlib import Path
from torch import nn

Path("imported").touch()


class Net(nn.Sequential):
    def __init__(self, num_classes: int = 3):
        super().__init__(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))


def function(value):
    return value
"""
DESCRIBED = {"class_path": "foreign.Net", "init_args": {}}
NAMINGS = {
    "description": DESCRIBED,
    "JSON text": json.dumps(DESCRIBED),
    "YAML text": "class_path: foreign.Net",
    "function": "foreign.function",
    "file": "foreign.yaml",
    "nested": {"class_path": "torchvision.transforms.v2.Compose", "init_args": {"transforms": ["foreign.function"]}},
    "imported by an allowed module": "lnoise.storage.files.Path.touch",
}
PHOTOS = ["--data=ImageFolder", "--data.root=photos", "--data.image_size=16", "--data.workers=1"]


@pytest.fixture(autouse=True)
def _foreign(monkeypatch, tmp_path):
    Path("foreign.py").write_text(FOREIGN)
    Path("foreign.yaml").write_text(json.dumps(DESCRIBED))
    write_folder("photos")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(allowed, "_trusted", set())
    yield
    sys.modules.pop("foreign", None)


def fit(*options):
    cli("fit", "--model=CrossEntropy", *PHOTOS, "--trainer.max_epochs=1", "--trainer.default_root_dir=out", *options)


@pytest.mark.parametrize("naming", NAMINGS)
def test_a_checkpoint_cannot_name_code(naming):
    fit("--model.network=CNN7", "--model.network.width=0.05")
    places = {
        "network": lambda saved: saved["hyper_parameters"],
        "optimizer": lambda saved: saved["hyper_parameters"],
        "eval_transform": lambda saved: saved["lnoise_data"]["init_args"],
        "noise": lambda saved: saved["lnoise_data"]["init_args"],
    }
    for name, place in places.items():
        checkpoint = torch.load("out/last.ckpt")
        place(checkpoint)[name] = NAMINGS[naming]
        torch.save(checkpoint, "stranger.ckpt")
        for command in ("fit", "validate"):
            assert "is not rebuilt from a checkpoint" in refusal(command, "--ckpt_path=stranger.ckpt")
        if name in ("network", "eval_transform"):
            assert "is not rebuilt" in refusal("predict", "--ckpt_path=stranger.ckpt", "--images=photos")
        if name == "network" and naming != "nested":
            assert "network" in refusal("export", "--ckpt_path=stranger.ckpt", "--out=model.pt2")
    assert not Path("imported").exists()


def test_a_users_own_class_needs_the_user_to_name_it():
    fit("--model.network=foreign.Net")
    for naming in (["--trust", "foreign.Net"], ["--model.network=foreign.Net"], ["-c", "out/config.yaml"]):
        allowed._trusted.clear()
        assert "--trust" in refusal("validate", "--ckpt_path=out/last.ckpt")
        cli("validate", "--ckpt_path=out/last.ckpt", *naming)
    allowed._trusted.clear()
    cli("export", "--ckpt_path=out/last.ckpt", "--out=model.pt2", "--trust", "foreign.Net")
    allowed._trusted.clear()
    with pytest.raises(lnoise.InputError, match=r"lnoise\.trust"):
        lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt")
    lnoise.trust("foreign.Net")
    assert type(lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt").network).__name__ == "Net"
