import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import lnoise
from lnoise.methods.loading import load_method
from tests.helpers import ROOT, assert_same, cli, fit, method, write_folder


@pytest.fixture
def trained():
    model = method("GRIP", network=partial(lnoise.CNN7, width=0.125), optimizer=None)
    fit(model, lnoise.ImageFolder(write_folder("photos", 90), image_size=16, batch_size=16), max_epochs=8)
    write_folder("new", 12, seed=500)
    Image.fromarray(np.indices((24, 24)).sum(0) // 4 % 2 == 0).save("new/chessboard.png")
    Path("new/bad.jpg").touch()
    with pytest.warns(UserWarning, match="unreadable"):
        cli("predict", "--ckpt_path=out/last.ckpt", "--images=new", "--trainer.precision=32-true")
    return pd.read_csv("out/predictions.csv", index_col="path")


def test_predict_names_classes_and_can_answer_none_of_these(trained):
    assert trained.loc[["bad.jpg", "chessboard.png"], "verdict"].tolist() == ["unreadable", "none of these"]
    known = trained.drop(["bad.jpg", "chessboard.png"])
    assert known["label"].tolist() == [path.split("/")[0] for path in known.index]
    assert (known["verdict"] == "fits").mean() > 0.7
    assert (known["confidence"] >= known["confidence_2"]).all()
    assert load_method("out/best.ckpt").calibration is not None


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_the_documented_code_predicts_the_same_without_lnoise(trained, suffix):
    cli("export", "--ckpt_path=out/last.ckpt", f"--out=model.{suffix}")
    shutil.rmtree("out")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/train.md").read_text(), re.DOTALL)
    example = next(code for code in examples if f"model.{suffix}" in code)
    paths = trained.index.drop("bad.jpg")
    example = example.replace('sorted(Path("new_photos").rglob("*.jpg"))', str([f"new/{path}" for path in paths]))
    script = f"import sys; sys.modules['lnoise'] = None\n{example}"
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    labels, confidences, none = zip(*(line.split()[1:] for line in printed.splitlines()), strict=True)
    expected = trained.loc[paths]
    assert list(labels) == expected["label"].tolist()
    assert list(map(float, confidences)) == pytest.approx(expected["confidence"].tolist(), abs=0.02)
    assert [flag == "True" for flag in none] == (expected["verdict"] == "none of these").tolist()


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_the_default_method_and_its_network_export(suffix):
    model, images = lnoise.Triage(network=partial(lnoise.FastCNN, width=0.25)), torch.rand(5, 3, 8, 8)
    fit(model, max_epochs=2)
    cli("export", "--ckpt_path=out/last.ckpt", f"--out=model.{suffix}")
    if suffix == "pt2":
        probabilities = torch.export.load("model.pt2").module()(images)[0]
    else:
        probabilities = onnxruntime.InferenceSession("model.onnx").run(None, {"images": images.numpy()})[0]
    assert_same(torch.as_tensor(probabilities), model.eval()(images).softmax(1).detach(), tolerance=1e-3)
