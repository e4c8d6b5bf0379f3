"""Run folders, checkpoints and networks, from Python."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, Subset, TensorDataset

import lnoise
from tests.helpers import Tiny, arrays, assert_same, data, fit, method, own_loader, trainer


def stop_after(epoch):
    return LambdaCallback(
        on_train_epoch_end=lambda runner, _: setattr(runner, "should_stop", runner.current_epoch == epoch)
    )


def test_last_is_the_latest_epoch_and_best_the_best():
    runner = fit(method("CrossEntropy"), max_epochs=14, callbacks=[lnoise.RunResults(test_epochs=1)])
    metrics, summary = pd.read_csv("out/metrics.csv"), json.loads(Path("out/summary.json").read_text())
    assert torch.load("out/last.ckpt")["epoch"] == 13
    assert torch.load("out/best.ckpt")["epoch"] == metrics["val_accuracy"].idxmax() == summary["best_val_epoch"] < 13
    best = runner.test(datamodule=data(), ckpt_path="best", verbose=False)[0]
    assert summary["test_accuracy_at_best_val"] == pytest.approx(best["test_accuracy"])
    assert summary["test_accuracy_last_ten"] is None


def test_the_mean_of_the_last_ten_epochs():
    summary = fit(method("CrossEntropy", optimizer=None), max_epochs=12).results.summary
    tested = pd.read_csv("out/metrics.csv")["test_accuracy"].dropna()
    assert tested.index.tolist() == list(range(2, 12))
    assert summary["test_accuracy_last_ten"] == pytest.approx(tested.mean(), abs=1e-5)


def test_runs_never_overwrite_each_other():
    fit(method("CrossEntropy"))
    first = {path: path.read_bytes() for path in Path("out").iterdir()}
    fit(method("GRIP"))
    fit(method("CrossEntropy"), ckpt_path="out/best.ckpt", max_epochs=6)
    assert all(path.read_bytes() == content for path, content in first.items())
    assert json.loads(Path("out/run_2/summary.json").read_text())["method"] == "GRIP"
    assert len(pd.read_csv("out/run_3/metrics.csv")) == 6


@pytest.mark.parametrize(
    "scheduler",
    [
        None,
        partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.5),
        partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=16),
        partial(torch.optim.lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.9),
    ],
)
def test_a_run_on_a_users_loader_resumes_exactly_in_its_folder(scheduler):
    def run(folder, ckpt_path=None, **kwargs):
        model = method("GRIP", stateful=True, lr_scheduler=scheduler)
        trainer(folder, **kwargs).fit(model, own_loader(shuffle=True), own_loader(9), ckpt_path=ckpt_path)
        return model.state_dict(), pd.read_csv(f"{folder}/metrics.csv").drop(columns="seconds").to_numpy()

    unbroken = run("whole")
    run("out", callbacks=[stop_after(1)])
    assert_same(run("out", "out/last.ckpt"), unbroken)
    assert unbroken[1][0, 3] != unbroken[1][-1, 3]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"train": arrays(50)}, "sample count"),
        ({"train": arrays(seed=5)}, "images"),
        ({"seed": 1}, "split"),
        ({"noise": lnoise.Symmetric(0.3), "val_fraction": 0}, "sample count"),
    ],
)
def test_resume_on_other_data_is_refused(other, cause):
    fit(method("GRIP"), max_epochs=2)
    with pytest.raises(lnoise.InputError, match=f"other data .it differs in {cause}"):
        fit(method("GRIP"), data(**other), "out/last.ckpt")


def test_compiled_and_eager_checkpoints_load_each_other():
    def compiled():
        return method("GRIP", network=lambda classes: torch.compile(Tiny(classes), backend="eager"))

    whole, eager, again = method("GRIP"), method("GRIP"), compiled()
    fit(whole, folder="whole")
    fit(compiled(), callbacks=[stop_after(0)])
    fit(eager, ckpt_path="out/last.ckpt", callbacks=[stop_after(1)])
    fit(again, ckpt_path="out/last.ckpt")
    assert_same(list(again.parameters()), list(whole.parameters()), 1e-6)


def test_a_compiled_method_is_still_a_method():
    with torch.compiler.set_stance("force_eager"):
        assert fit(torch.compile(method("CrossEntropy")), max_epochs=1).results.summary["epochs"] == 1


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 3), nn.Linear(72, 3)

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1))


def test_a_ready_made_module_is_trained_in_place_and_passed_again_to_load():
    network = Viewing()
    start = network.head.weight.clone()
    fit(method("S2E", network=network))
    assert not torch.equal(network.head.weight, start)
    with pytest.raises(lnoise.InputError, match="pass it again"):
        lnoise.S2E.load_from_checkpoint("out/last.ckpt")
    assert_same(
        lnoise.S2E.load_from_checkpoint("out/last.ckpt", network=Viewing()).network.state_dict(), network.state_dict()
    )


@pytest.mark.parametrize("network", ["CNN7", "test_resnet", "test_vit"])
def test_networks_by_name_train_channels_last_and_reload(network):
    model = method("CrossEntropy", network=network)
    fit(model, max_epochs=1)
    convolution = next(weight for weight in model.parameters() if weight.ndim == 4)
    assert convolution.is_contiguous(memory_format=torch.channels_last)
    images = torch.rand(2, 3, 8, 8)
    assert_same(lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt").eval()(images), model.eval()(images), 1e-4)


def test_cnn7_has_the_published_size():
    assert [sum(w.numel() for w in lnoise.CNN7(classes).parameters()) for classes in (10, 100)] == [518_150, 541_280]


def test_a_subset_keeps_its_indices():
    runner = trainer()
    runner.fit(method("GRIP"), DataLoader(Subset(own_loader().dataset, range(5, 40, 2)), 8))
    assert sorted(runner.results.table["index"]) == list(range(5, 40, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, i: (x, y), "FromDatasets"),
        (lambda x, y, i: (x * 4 - 2, y, i), "FromDatasets"),
        (lambda x, y, i: (x, y + 1, i), "has label 3, outside 0 to 2"),
        (lambda x, y, i: (x, y, i // 2), "same index"),
    ],
)
def test_a_bad_loader_is_refused_before_training(change, message):
    with pytest.raises(lnoise.InputError, match=message):
        trainer().fit(
            method("GRIP", num_classes=3), DataLoader(TensorDataset(*change(*own_loader().dataset.tensors)), 8)
        )
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["CrossEntropy", "MentorNet", "GRIP", "MInsCorr"])
def test_a_step_never_waits_for_the_device(name):
    waits = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if any(word in str(function) for word in ("_local_scalar_dense", "nonzero", "masked_select", "unique")):
                waits.append(function)
            return function(*args, **kwargs or {})

    watch = Watch()
    hooks = LambdaCallback(
        on_train_batch_start=lambda *args: args[-1] == 1 and watch.__enter__() and None,
        on_train_batch_end=lambda *args: args[-1] == 1 and watch.__exit__(None, None, None),
    )
    fit(method(name), callbacks=[hooks], enable_progress_bar=True)
    assert not waits


def test_class_names_stay_text_in_a_spreadsheet():
    fit(method("CrossEntropy"), data(train=arrays(classes=["=1+1", "@ours", "grün, dunkel"]), test=None))
    assert set(pd.read_csv("out/label_issues.csv")["given_label"]) == {"'=1+1", "'@ours", "grün, dunkel"}


class Layered(nn.Sequential):
    def __init__(self, num_classes, activation=nn.ReLU, pooling=nn.AdaptiveAvgPool2d):
        super().__init__(activation(), pooling(1), nn.Flatten(), nn.Linear(3, num_classes))


def test_a_network_with_classes_among_its_arguments_reloads():
    fit(method("CrossEntropy", network=partial(Layered, activation=nn.GELU)), max_epochs=1)
    network = lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt").network
    assert [type(layer) for layer in network][:2] == [nn.GELU, nn.AdaptiveAvgPool2d]


@pytest.mark.parametrize("when", [{"every_n_train_steps": 3}, {"save_on_train_epoch_end": False}])
def test_resume_from_a_checkpoint_saved_just_before_an_epochs_end(when):
    unbroken, resumed = method("GRIP", stateful=True), method("GRIP", stateful=True)
    fit(unbroken, callbacks=[ModelCheckpoint("steps", "{step}", save_top_k=-1, **when)])
    assert len(fit(resumed, ckpt_path="steps/step=6.ckpt").results.history) == 4
    assert_same(resumed.state_dict(), unbroken.state_dict())
