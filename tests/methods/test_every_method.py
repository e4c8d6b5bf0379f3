"""What every method must do on one device."""

import json
from functools import partial
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch import nn

import lnoise
from tests import helpers
from tests.helpers import EPOCHS, METHODS, arrays, assert_same, cli, data, fit, method, own_loader, state_of, trainer

pytestmark = pytest.mark.parametrize("name", METHODS)
# These train on every given label, with a loss that is lowest there.
MEMORISING = {"CrossEntropy", "Decoupling", "LabelSmoothing", "OLS"}
# These do so for a warm-up, in which a few hundred images are half memorised, or only weigh a label down.
SLOWING = {"CMWNet", "CoTeachingPlus", "Forward", "GRIP", "JoSRC", "PLC", "SELC", "SelfAdaptive", "SubCenter"}


def assert_finite(model):
    assert all(weight.isfinite().all() for weight in model.parameters())
    assert pd.read_csv("out/metrics.csv")["train_loss"].abs().lt(float("inf")).all()


def test_resume_from_every_epoch_gives_the_unbroken_run(name):
    every_epoch = ModelCheckpoint("epochs", save_top_k=-1, save_on_train_epoch_end=True)
    unbroken = method(name, stateful=True, optimizer=None)
    results = fit(unbroken, callbacks=[every_epoch]).results
    checkpoints = sorted(Path("epochs").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    assert len(checkpoints) == sum(unbroken.timeline.lengths)
    for path in checkpoints[:-1]:
        resumed = method(name, stateful=True, optimizer=None)
        resumed.seed += 1
        again = fit(resumed, ckpt_path=path).results
        assert_same(state_of(resumed), state_of(unbroken))
        assert [row["train_loss"] for row in again.history] == [row["train_loss"] for row in results.history]
        pd.testing.assert_frame_equal(again.table, results.table)


def test_resume_within_an_epoch_gives_the_unbroken_run(name):
    unbroken, resumed = method(name, stateful=True), method(name, stateful=True)
    steps = fit(
        unbroken, callbacks=[ModelCheckpoint("steps", "{step}", save_top_k=-1, every_n_train_steps=1)]
    ).global_step
    fit(resumed, ckpt_path=f"steps/step={steps - 4}.ckpt")
    assert_same(state_of(resumed), state_of(unbroken))


def test_the_truth_and_the_test_set_do_not_reach_training(name):
    with_truth, without = method(name), method(name)
    fit(with_truth)
    blind = data(test=None)
    blind.setup()
    blind._truth = None
    fit(without, blind)
    assert_same(state_of(without), state_of(with_truth))


def test_bf16_with_saturated_logits_and_clipping_stays_finite(name):
    def saturated(num_classes):
        network = helpers.Tiny(num_classes)
        network[-1].weight.data *= 3000
        return network

    model = method(name, network=saturated, optimizer=None)
    runner = fit(model, precision="bf16-mixed", gradient_clip_val=1.0)
    assert runner.optimizers[0].param_groups[0]["fused"]
    assert_finite(model)


def test_every_weight_gets_a_gradient_under_autocast(name):
    moved = set()

    def note(trainer, model, optimizer):
        moved.update(
            key for key, weight in model.network.named_parameters() if weight.grad is not None and weight.grad.any()
        )

    model = method(name)
    fit(model, precision="bf16-mixed", callbacks=[LambdaCallback(on_before_optimizer_step=note)])
    assert moved == {key for key, _ in model.network.named_parameters()}


@pytest.mark.parametrize("batch_size", [1, 16])
def test_equal_images_and_batches_of_one_leave_training_going(name, batch_size):
    same = arrays(7)
    same["images"][:] = 9
    model = method(name, stateful=True)
    fit(model, data(train=same, batch_size=batch_size, crop=False), max_epochs=3)
    assert_finite(model)


def test_trainer_limits_mean_the_same_for_every_method(name):
    norms = []

    def note(optimizer, *_):
        gradients = [w.grad for group in optimizer.param_groups for w in group["params"] if w.grad is not None]
        norms.append(torch.nn.utils.get_total_norm(gradients))

    def watched(weights):
        optimizer = torch.optim.SGD(weights, lr=0.1)
        optimizer.register_step_post_hook(note)
        return optimizer

    limits = {"max_epochs": None, "max_steps": 15, "accumulate_grad_batches": 2, "gradient_clip_val": 0.01}
    runner = fit(method(name, optimizer=watched), **limits)
    assert runner.global_step == len(norms) == 15
    assert runner.current_epoch == 8
    assert max(norms) == pytest.approx(0.01, rel=1e-3)


def test_trains_on_a_users_own_loader_with_a_plain_trainer(name):
    model = method(name, optimizer=partial(torch.optim.Adam, lr=0.03))
    plain = lightning.Trainer(max_epochs=8, accelerator="cpu", logger=False, enable_progress_bar=False)
    plain.fit(model, own_loader(shuffle=True), own_loader(12, seed=2))
    assert model.bank["belief"].sum(1).min() > 0
    assert plain.test(model, own_loader(30, seed=1), verbose=False)[0]["test_accuracy"] > 0.6


def test_the_command_line_writes_a_whole_run_folder(name):
    settings = [f"--model.{key}={value}" for key, value in helpers.quick_settings(name).items()]
    noise = ["--data.noise=Symmetric", "--data.noise.rate=0.3"]
    run = [f"--trainer.max_epochs={EPOCHS}", "--trainer.default_root_dir=out"]
    cli(
        "fit", "--model", name, *settings, "--model.network=tests.helpers.Tiny", *helpers.data_arguments(), *noise, *run
    )
    written = {"config.yaml", "metrics.csv", "last.ckpt", "best.ckpt", "label_issues.csv", "summary.json"}
    written.add("report.html")
    assert {path.name for path in Path("out").iterdir()} == written

    table = pd.read_csv("out/label_issues.csv")
    assert list(table) == ["index", "split", "path", "given_label", "suggested_label", "verdict", "score", "reason"]
    assert sorted(table["index"]) == list(range(41))
    assert (table["split"] == "val").sum() == 4
    assert table["score"].is_monotonic_decreasing
    assert table["score"].between(0, 1).all()
    assert {*table["given_label"], *table["suggested_label"]} == set(helpers.CLASSES)

    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["epochs"] == EPOCHS
    assert torch.load("out/last.ckpt", weights_only=True)["hyper_parameters"]["network"]["class_path"].endswith("Tiny")
    reloaded = getattr(lnoise, name).load_from_checkpoint("out/last.ckpt")
    tested = trainer(precision=summary["precision"]).test(reloaded, datamodule=data(), verbose=False)[0]
    assert tested["test_accuracy"] == pytest.approx(summary["test_accuracy"])
    assert tested["test_loss"] == pytest.approx(summary["test_loss"], abs=1e-3)


def test_trains_on_an_image_folder(name):
    helpers.write_folder("photos")
    Path("photos/red/empty.jpg").touch()
    model = method(name, stateful=True)
    with pytest.warns(UserWarning, match="1 unreadable"):
        table = fit(model, lnoise.ImageFolder("photos", image_size=12, batch_size=16, workers=1)).results.table
    assert sorted(table["path"]) == sorted(path.relative_to("photos").as_posix() for path in Path("photos").glob("*/*"))
    assert table.loc[table["verdict"] == "unreadable", "path"].tolist() == ["red/empty.jpg"]
    assert_finite(model)


def test_resists_the_flipped_labels_that_cross_entropy_memorises(name):
    def memorising(num_classes):
        return nn.Sequential(
            nn.Flatten(), nn.BatchNorm1d(192), nn.Linear(192, 64), nn.ReLU(), nn.Linear(64, num_classes)
        )

    model = method(name, network=memorising, optimizer=partial(torch.optim.Adam, lr=0.002))
    # JoSRC needs two views.
    noisy = data(train=arrays(300), test=arrays(150, seed=1), batch_size=60, crop=False, flip=name == "JoSRC")
    summary = fit(model, noisy, max_epochs=30, enable_checkpointing=False).results.summary
    train = noisy.train_set
    flipped = train.index[noisy.truth.corrupted[train.index]]
    memorised = (model.logits_of(train, index=flipped).argmax(1) == train.labels[flipped]).float().mean()
    assert memorised > 0.9 if name in MEMORISING else memorised < (0.9 if name in SLOWING else 0.3)
    assert summary["detection_auroc"] > 0.95
    assert summary["test_accuracy"] > 0.75


def test_balance_weighs_the_classes_evenly(name):
    def weights(labels, **settings):
        content = arrays(42) | {"labels": labels}
        fit(model := method(name, **settings), data(train=content, noise=None, val_fraction=0.15), max_epochs=2)
        return torch.cat([weight.flatten() for weight in model.parameters()])

    even, uneven = np.arange(42) % 3, np.arange(42) % 7 // 5 + (np.arange(42) % 7 == 6)
    assert_same(weights(even, balance=True), weights(even), 1e-5)
    assert not torch.allclose(weights(uneven, balance=True), weights(uneven), atol=1e-3)
