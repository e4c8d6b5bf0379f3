"""The default on photos, frozen features for any method, and the steps of effort after them."""

from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn

import lnoise
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.methods.loading import load_method
from lnoise.networks.frozen import Frozen
from lnoise.networks.predictor import Predictor
from tests.helpers import (
    CLASSES,
    METHODS,
    Tiny,
    arrays,
    assert_same,
    cli,
    data,
    fit,
    method,
    own_loader,
    refusal,
    scraped_folder,
    summary,
    trainer,
    write_folder,
)

pytestmark = pytest.mark.usefixtures("encoded")
FIT = ["fit", "--data=ImageFolder", "--data.root=photos", "--trainer.default_root_dir=out"]


def flagged(folder):
    table = pd.read_csv(f"{folder}/label_issues.csv", keep_default_na=False)
    return table[table["verdict"] != "clean"].set_index("path")["suggested_label"].to_dict()


def test_a_fit_after_an_audit_embeds_nothing_and_agrees_with_it(encoded):
    wrong = scraped_folder("photos")
    cli("audit", "photos", "--out=audit")
    cli(*FIT)
    assert sum(encoded) == 90
    assert flagged("out") == flagged("audit")
    assert flagged("out").items() >= wrong.items()
    assert "advice" not in summary()


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
@pytest.mark.parametrize("small_images", [False, True])
def test_an_export_holds_the_encoder_and_predicts_as_the_checkpoint(suffix, small_images):
    source = data() if small_images else lnoise.ImageFolder(write_folder("photos", 60))
    fit(lnoise.Triage(freeze=True), source, max_epochs=None)
    cli("export", "--ckpt_path=out/last.ckpt", f"--out=model.{suffix}")
    images = source.train_set.read(source.train_set.index[:5]).contiguous()
    if suffix == "pt2":
        probabilities = torch.export.load("model.pt2").module()(images)[0]
    else:
        probabilities = onnxruntime.InferenceSession("model.onnx").run(None, {"images": images.numpy()})[0]
    assert_same(torch.as_tensor(probabilities), load_method("out/last.ckpt")(images).softmax(1).detach(), 2e-3)


def test_the_checkpoint_tests_predicts_and_resumes():
    scraped_folder("photos")
    write_folder("new", 12, seed=500)
    cli(*FIT)
    predicted = lnoise.predict("out/last.ckpt", "new")
    assert predicted["label"].tolist() == [path.split("/")[0] for path in predicted["path"]]
    cli("test", "--ckpt_path=out/last.ckpt", "--images=new")
    assert Path("out/test/classes.csv").exists()
    before = load_method("out/last.ckpt").state_dict()
    cli("fit", "--ckpt_path=out/last.ckpt", "--trainer.max_epochs=2")
    assert_same(load_method("out/last.ckpt").state_dict(), before)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_on_frozen_features_that_are_made_once(name, encoded):
    model = method(name, network=None, optimizer=None, freeze=True)
    source = data(train=arrays(150), noise=lnoise.Symmetric(0.2))
    assert fit(model, source, max_epochs=None).results.summary["test_accuracy"] > 0.85
    assert sum(encoded) == 150 + 19
    assert source.train_set.read(torch.arange(2)).shape == (2, 3, 8, 8)


def test_a_users_own_loader_is_embedded_once(encoded):
    model, runner = lnoise.CrossEntropy(freeze=True), trainer(max_epochs=40)
    runner.fit(model, own_loader(), own_loader(12, seed=2))
    assert sum(encoded) == 41 + 12
    assert runner.test(model, own_loader(19, seed=1), verbose=False)[0]["test_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("settings", "is_frozen"),
    [
        ({}, True),
        ({"freeze": False}, False),
        ({"network": Tiny}, False),
        ({"network": "test_vit", "freeze": True}, True),
        ({"freeze": True, "optimizer": partial(torch.optim.SGD, lr=0.1)}, True),
    ],
)
def test_photos_get_a_frozen_network_unless_the_user_has_chosen(settings, is_frozen):
    model = lnoise.Triage(**settings)
    fit(model, lnoise.ImageFolder(write_folder("photos")), max_epochs=1)
    assert isinstance(load_method("out/last.ckpt").network, Frozen) == is_frozen
    assert model.builder.network_name == {None: DEFAULT_ENCODER, Tiny: None}.get(settings.get("network"), "test_vit")


def test_small_photos_are_enlarged_for_the_default_encoder():
    model = lnoise.Triage()
    fit(model, lnoise.ImageFolder(write_folder("photos"), image_size=32), max_epochs=1)
    assert model.builder.encoder.size == 160


def loss_with_few_images(classes, **settings):
    """Each class has four, of which one is of another class."""
    train = arrays(12, classes=classes)
    train["labels"] = np.where(np.arange(12) < 9, train["labels"], (train["labels"] + 1) % 3)
    source = lnoise.Arrays(train, arrays(60, seed=1, classes=classes), val_fraction=0)
    return fit(lnoise.Triage(freeze=True, **settings), source, max_epochs=1).results.summary["test_loss"]


def test_names_that_fit_help_and_a_description_takes_a_names_place():
    named, numbered = loss_with_few_images(CLASSES), loss_with_few_images(["7", "8", "9"])
    assert named < numbered
    assert loss_with_few_images(["7", "8", "9"], descriptions={7: "red", 8: "green", 9: "blue"}) == pytest.approx(named)


@pytest.mark.parametrize("classes", [["n01", "7", "batch_B"], ["green", "blue", "red"]])
def test_names_that_say_nothing_or_mislead_cost_nothing(classes):
    source = lnoise.Arrays(arrays(90, classes=classes), arrays(60, 1, classes), noise=lnoise.Symmetric(0.2))
    assert fit(lnoise.Triage(freeze=True), source, max_epochs=1).results.summary["test_accuracy"] == 1


def test_descriptions_from_the_command_line():
    wrong = scraped_folder("photos", ["1", "2", "3"])
    cli(*FIT, "--model.descriptions={1: red, 2: green}")
    cli("audit", "photos", "--out=audit", "--descriptions={1: red, 2: green}")
    assert flagged("out").keys() == flagged("audit").keys() == wrong.keys()
    cli("predict", "--ckpt_path=out/last.ckpt", "--images=photos")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--model.descriptions={pink: a colour}"], "names pink, but the classes are"),
        (["--model.freeze=true", "--model.pretrained=false"], "needs a pretrained network"),
        (["--model.freeze=true", "--model.network=CNN7"], "by its timm or torchvision name"),
        (["--model.freeze=true", "--model.network=nonesuch"], "not a timm model"),
        (["--model.freeze=true", "--model.network=test_vit", "--model.descriptions={red: x}"], "reads no text"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_embedded(option, message, encoded):
    write_folder("photos")
    assert message in refusal(*FIT, *option)
    assert not encoded
    assert not Path("out").exists()


def test_images_that_the_encoder_cannot_tell_apart_bring_the_advice_to_fine_tune():
    train = arrays(300)
    train["images"] = np.random.default_rng(0).integers(0, 255, train["images"].shape, dtype=np.uint8)
    with pytest.warns(UserWarning, match="chance"):
        found = fit(lnoise.Triage(freeze=True), lnoise.Arrays(train), max_epochs=1).results.summary
    assert "--model.freeze false" in found["advice"]


@pytest.mark.parametrize("case", ["copies", "off-topic"])
def test_none_of_these_marks_its_share_whatever_is_in_the_validation_split(case):
    rng = np.random.default_rng(0)

    def colours(count):
        labels = np.arange(count) % 3
        return rng.integers(0, 100, (count, 4, 4, 3)) + 150 * np.eye(3)[labels, None, None], labels

    def as_data(images, labels):
        return {"images": np.uint8(images).repeat(2, 1).repeat(2, 2), "labels": labels}

    images, labels = colours(600)
    strays = rng.integers(0, 255, (240, 4, 4, 3))
    if case == "copies":
        images[150:] = np.tile(images[:150], (3, 1, 1, 1)) + rng.integers(0, 5, images[150:].shape)
    else:
        images[:180] = strays[:180]
    model = lnoise.Triage(freeze=True)
    fit(model, lnoise.Arrays(as_data(images, labels), val_fraction=0.3), max_epochs=1)
    predict = Predictor(model.network, model.calibration)
    ordinary, unlike = (torch.from_numpy(as_data(new, None)["images"]) for new in (colours(300)[0], strays[180:]))
    assert 0.005 < predict(ordinary.permute(0, 3, 1, 2) / 255)[1].float().mean() < 0.12
    assert predict(unlike.permute(0, 3, 1, 2) / 255)[1].float().mean() > 0.9


def test_fine_tuning_that_does_harm_ends_at_its_start():
    wrecking = partial(torch.optim.SGD, lr=1, maximize=True)
    model = lnoise.Triage(network=Tiny, pretrained=True, optimizer=wrecking)
    results = fit(model, data(train=arrays(150), noise=None), max_epochs=3).results
    assert results.history[1]["val_accuracy"] < 0.7
    assert results.summary["val_accuracy"] > 0.8
    assert results.summary["test_accuracy"] > 0.8


def test_a_network_from_scratch_learns_from_the_teachers_verdicts():
    source = data(train=arrays(150), val_fraction=0)
    first_epoch = fit(method("Triage", teacher=True), source, max_epochs=1).results.history[0]
    assert first_epoch["selection_precision"] > 0.95 > 1 - source.truth.realised_rate


def test_a_network_with_smaller_weights_is_fine_tuned_in_smaller_steps():
    def rate(scale):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Flatten(), nn.Linear(192, 32, bias=False), nn.LayerNorm(32, 1e-12), nn.Linear(32, 3))
        network[1].weight.data *= scale
        runner = fit(lnoise.CrossEntropy(network=network, pretrained=True), max_epochs=1)
        return runner.optimizers[0].param_groups[0]["initial_lr"]

    assert rate(0.2) / rate(0.02) == pytest.approx(10)
