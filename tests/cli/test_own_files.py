"""Every run repeats, tests and resumes from its own files, whatever kind of argument it was given."""

import json
from pathlib import Path

import pytest
import torch

from tests.helpers import TINY, assert_same, cli, data_arguments, write_folder

V2 = "torchvision.transforms.v2"
PIPELINE = [
    {"class_path": f"{V2}.Resize", "init_args": {"size": [12, 12]}},
    {"class_path": f"{V2}.RandomHorizontalFlip"},
    {"class_path": f"{V2}.ToTensor"},
]
COMPOSED = json.dumps({"class_path": f"{V2}.Compose", "init_args": {"transforms": PIPELINE}})
PHOTOS = ["--data=ImageFolder", "--data.root=photos", "--data.image_size=12", "--data.workers=1"]
CORRECTING = ["--model=MInsCorr", "--model.noise_rate=0.2", "--model.correction_epoch=1", TINY]
KINDS = {
    "a timm name": ["--model.network=test_resnet"],
    "a torchvision name": ["--model.network=torchvision/mobilenet_v3_small"],
    "a class with arguments": ["--model.network=CNN7", "--model.network.width=0.05", "--trainer.precision=32-true"],
    "an optimiser": [TINY, "--optimizer=Adam", "--optimizer.betas=[0.5, 0.9]", "--lr_scheduler=lnoise.StepDecay"],
    "an attack": [*CORRECTING, "--model.attack=lnoise.PGD", "--model.attack.steps=2"],
    "a callback": ["--model=MentorNet", "--model.noise_rate=0.2", TINY, "--trainer.callbacks=lnoise.CorrectionSwitch"],
    "noise": [TINY, "--data.noise+=Symmetric", "--data.noise.rate=0.3", "--data.noise+=Fog", "--data.noise.rate=0.2"],
    "a list of numbers": ["--model=S2E", f"--model.schedule={[0.5] * 12}", TINY],
    "a transform": [TINY, *PHOTOS, f"--data.transform={COMPOSED}", f"--data.eval_transform={COMPOSED}"],
    "a function for a network": [f"--model.network={__name__}.linear"],
    "a function": [TINY, *PHOTOS, f"--data.transform={__name__}.shrunk"],
}


def shrunk(picture):
    return picture.resize((12, 12))


def linear(num_classes: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, num_classes))


def weights(folder):
    return torch.load(f"{folder}/last.ckpt")["state_dict"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_repeats_tests_and_resumes(kind, capsys):
    write_folder("photos/train"), write_folder("photos/test", 9, seed=99)
    source = [] if PHOTOS[0] in KINDS[kind] else data_arguments()
    cli(
        "fit", "--model=CrossEntropy", *source, *KINDS[kind], "--trainer.max_epochs=2", "--trainer.default_root_dir=out"
    )
    assert "Unable to serialize" not in Path("out/config.yaml").read_text()
    cli("fit", "-c", "out/config.yaml")
    assert_same(weights("out/run_2"), weights("out"))

    for files in (["--ckpt_path=out/last.ckpt"], ["-c", "out/config.yaml", "--ckpt_path=out/last.ckpt"]):
        cli("test", *files)
        assert "test_accuracy" in capsys.readouterr().out
    cli("fit", "--ckpt_path=out/last.ckpt", "--trainer.max_epochs=3")
    cli("fit", "-c", "out/config.yaml", "--ckpt_path=out/run_2/last.ckpt", "--trainer.max_epochs=3")
    assert_same(weights("out/run_2"), weights("out"))
    assert torch.load("out/last.ckpt")["epoch"] == 2
