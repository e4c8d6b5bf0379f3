"""Every method and command under a GPU's rules."""

from contextlib import nullcontext
from functools import partial

import pandas as pd
import pytest
import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import nn

import lnoise
from lnoise.core import hardware, threads
from lnoise.export import export
from lnoise.methods.base.fitting import Fitting
from lnoise.training import direct_loop
from tests.core.fake_device import DEVICE, FakeDevice, is_on_device
from tests.ddp_worker import VARIANTS
from tests.helpers import METHODS, arrays, data, fit, method, own_loader, scraped_folder, trainer, write_folder


def small(num_classes):
    layers = [nn.Conv2d(3, 4, 3, stride=3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(16, num_classes)]
    return nn.Sequential(*layers)


class FakeAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def on_device():
    return {"accelerator": FakeAccelerator(), "strategy": SingleDeviceStrategy(DEVICE)}


@pytest.fixture
def device(monkeypatch):
    fake, step = FakeDevice(), Fitting.loss

    def as_if_recorded(fitting, batch):
        model = fitting.method
        # An epoch's first steps come before the recording.
        is_recorded = model.batch_number > 1 and direct_loop.is_unobserved(model.trainer)
        with fake.recording() if is_recorded else nullcontext():
            return step(fitting, batch)

    monkeypatch.setattr(Fitting, "loss", as_if_recorded)
    monkeypatch.setattr(hardware, "is_held_up_by_python", lambda device: True)
    # The rules hold on this thread alone.
    monkeypatch.setattr(threads, "map_ahead", map)
    with fake:
        yield fake
    assert fake.operations
    assert not fake.faults


@pytest.mark.parametrize(
    ("work", "fault"),
    [
        (lambda there: there + torch.ones(2), "mixed devices"),
        (lambda there: torch.ones(2)[there.long()], "mixed devices"),
        (lambda there: there.numpy(), "NumPy"),
        (lambda there: there.double(), "float64"),
        (lambda there: there.sum().item(), "a wait"),
        (lambda there: torch.ones(2).to(there), "a wait"),
    ],
)
def test_the_fake_finds_each_kind_of_fault(work, fault):
    with FakeDevice() as fake:
        there = torch.ones(2, device=DEVICE)
        with fake.recording():
            work(there)
    assert fault in fake.faults


@pytest.mark.parametrize("name", METHODS)
def test_every_method_fits_and_resumes(name, device):
    each_epoch = ModelCheckpoint("epochs", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    epochs = fit(method(name, network=small, optimizer=None), callbacks=[each_epoch], **on_device()).current_epoch
    again = method(name, network=small, optimizer=None)
    assert fit(again, ckpt_path=f"epochs/epoch={epochs - 2}.ckpt", **on_device()).current_epoch == epochs


@pytest.mark.parametrize("name", METHODS)
def test_every_method_fits_data_that_is_too_large_for_the_device(name, device, monkeypatch):
    monkeypatch.setattr(hardware, "fits_on", lambda *_: False)
    monkeypatch.setattr(direct_loop, "is_unobserved", lambda _: False)
    assert len(fit(method(name, network=small), enable_checkpointing=False, **on_device()).results.table) == 41


@pytest.mark.parametrize("name", ["Triage", "MInsCorr", "DivideMix"])
def test_photos_and_a_users_own_loader(name, device):
    network = partial(lnoise.CNN7, width=1 / 32)
    photos = lnoise.ImageFolder(write_folder("photos"), image_size=12, batch_size=16, workers=1)
    assert len(fit(method(name, network=network, optimizer=None), photos, **on_device()).results.table) == 30
    own = trainer(**on_device())
    own.fit(method(name, network=network, optimizer=None), own_loader(), own_loader(12, seed=2))
    assert len(own.results.table) == 41


@pytest.mark.parametrize(("name", "settings"), VARIANTS.values(), ids=VARIANTS)
def test_frozen_taught_and_balanced_networks(name, settings, device, encoded):
    model, datamodule = method(name, **{"network": small} | settings), data()
    assert len(fit(model, datamodule, **on_device()).results.table) == 41
    trainer(callbacks=[lnoise.PredictionWriter("predictions.csv")], **on_device()).predict(model, datamodule=datamodule)
    assert len(pd.read_csv("predictions.csv")) == 19


def test_the_default_model_tests_predicts_and_exports(device):
    model, datamodule = lnoise.Triage(network=partial(lnoise.FastCNN, width=1 / 16)), data()
    summary = fit(model, datamodule, **on_device()).results.summary
    tested = trainer(**on_device()).test(model, datamodule=datamodule, verbose=False)[0]
    assert tested["test_loss"] == pytest.approx(summary["test_loss"])
    trainer(callbacks=[lnoise.PredictionWriter("predictions.csv")], **on_device()).predict(model, datamodule=datamodule)
    assert len(pd.read_csv("predictions.csv")) == 19
    export(model.to(DEVICE), "model.pt2")
    assert is_on_device(next(model.parameters()))


def test_after_a_fit_the_model_the_data_and_the_truth_are_together(device):
    model, datamodule = method("GRIP", network=small), data()
    fit(model, datamodule, **on_device())
    train = datamodule.train_set
    images, _, index = next(iter(datamodule.train_dataloader()))
    assert (model(images).argmax(1) == datamodule.truth.labels[index]).shape == (16,)
    assert (model.evaluation.beliefs(train).argmax(1) == datamodule.truth.labels[train.index]).shape == (33,)


def test_ranks_agree_on_the_size_of_a_pass_wherever_their_images_are(monkeypatch):
    monkeypatch.setattr(hardware, "fits_on", lambda *_: False)
    train = data().train_set
    train.to(torch.device("cuda"))
    assert (train.images.device.type, train.pass_size) == ("cpu", 8 * 16)


def test_the_audit(device, encoded, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: DEVICE)
    wrong = scraped_folder("photos")
    table = lnoise.audit("photos")
    assert set(table.loc[table["verdict"] == "mislabeled", "path"]) == set(wrong)


def test_an_estimated_noise_rate(device, encoded):
    model = method("MentorNet", network=small, noise_rate="auto")
    fit(model, data(train=arrays(150)), max_epochs=1, **on_device())
    assert model.noise_rate == pytest.approx(0.3, abs=0.1)
