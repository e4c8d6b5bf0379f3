"""Triage, FastCNN and the short recipe: against values worked out by hand, and by what they learn."""

import json
import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import lnoise
from lnoise.detection.noise_model import plateau
from lnoise.methods.parts.strong_augmentation import DRAWS, augment_strongly
from lnoise.muon import Muon, orthogonalised
from lnoise.networks.fast_cnn import Whitening
from tests import helpers
from tests.helpers import Tiny, arrays, at_epoch, cli, data, fit, method

NARROW = partial(lnoise.FastCNN, width=0.25)


def started(epoch, labels, **settings):
    model = lnoise.Triage(network=Tiny, **settings)
    at_epoch(model, epoch, labels, epochs=21)
    return model


@pytest.mark.parametrize(("epoch", "readiness"), [(10, 0), (15, 0.5), (20, 1)])
def test_targets_keep_relabel_and_withhold_a_class(epoch, readiness):
    truth = torch.tensor([[1, 0, 0, 0], [0.04, 0.96, 0, 0], [0.1, 0.5, 0.4, 0], [0.1, 0, 0, 0.9]])
    targets = started(epoch, [0] * 4).targets(truth, torch.zeros(4, dtype=torch.long))
    chosen = torch.tensor([[1, 0, 0], [0.04, 0.96 * readiness, 0], [0.1, 0, 0], [0.1, 0, 0]])
    classless = torch.tensor([0, 0.3 * 0.96 * (1 - readiness), 0.3 * 0.9, 0.3 * 0.9])[:, None]
    torch.testing.assert_close(targets, 0.8 * chosen + (0.2 * chosen.sum(1, keepdim=True) + classless) / 3)


@pytest.mark.parametrize("is_weak", [True, False])
def test_the_history_is_a_running_mean_less_what_the_referees_show_to_be_memorised(is_weak, monkeypatch):
    if is_weak:
        monkeypatch.setattr("lnoise.methods.parts.fair_history.STRONG", -1)
        monkeypatch.setattr("lnoise.methods.parts.fair_history.WEAK", 0)
    monkeypatch.setattr("lnoise.methods.parts.fair_history.ENOUGH_REFEREES", 2)
    model = started(5, [0] * 20)
    history, index, bank = model.history, torch.arange(20), model.bank
    referees, ones = bank["referee"], torch.ones(20)
    assert referees.sum() == 2
    history.add(index, torch.zeros(20, 3), ones, momentum=0.5)
    history.pull(index, torch.zeros(20, 3), torch.eye(3)[[0] * 20] * ~referees[:, None], lr=0.1)
    gradient = torch.tensor([2, -1, -1]) / 3
    torch.testing.assert_close(bank["pull"][~referees][0], 0.1 * gradient / math.sqrt(0.9 * 2 / 3))
    fair = torch.tensor([0.0, 3, -3])
    history.add(index, fair + 7 * bank["pull"], ones, momentum=0.5)
    history.add(index, torch.randn(20, 3), 0 * ones, momentum=0.5)
    history.measure(index, torch.zeros(20, dtype=torch.long))
    # 18 of the 20 logits are above the other 2, so the excess is sqrt(20 x 19 / 36) deviations.
    leak = 7 / (1 + is_weak * 1.5 * math.sqrt(20 * 19 / 36))
    assert bank["leak"] == pytest.approx(leak, rel=1e-4)
    torch.testing.assert_close(history.logits(index)[0], (fair + (7 - leak) * bank["pull"]) / 1.5)


@pytest.mark.parametrize(("batches", "epochs", "expected"), [(391, 16, 3), (391, 200, 5), (16, 16, 5), (4, 16, 8)])
def test_sorting_waits_for_enough_steps_but_not_past_half_of_the_run(batches, epochs, expected, monkeypatch):
    monkeypatch.setattr(lnoise.Triage, "batches_per_epoch", batches)
    monkeypatch.setattr(lnoise.Triage, "epochs", epochs)
    assert lnoise.Triage().warm_up_epochs == expected


def test_the_plateau_tells_noisy_labels_from_weak_scores():
    torch.manual_seed(0)
    scores = torch.randn(20_000, 10)
    flipped = scores.argmax(1).where(torch.rand(20_000) < 0.6, torch.randint(10, (20_000,)))
    assert plateau(scores, flipped) == 1
    assert plateau(scores, scores.softmax(1).multinomial(1)[:, 0]) == 0
    assert plateau(scores, torch.randint(10, (20_000,))) == 0


@given(st.floats(0, 0.9), st.integers(1, 9), st.integers(0, 99))
def test_strong_augmentation_leaves_the_plain_images_alone_and_every_pixel_in_range(share, count, seed):
    torch.manual_seed(seed)
    images, draws = torch.rand(count, 3, 9, 7), torch.rand(count, DRAWS)
    changed, own, plain = augment_strongly(images, share, draws)
    assert plain.bool().equal(draws[:, 0] >= share)
    assert changed[plain == 1].equal(images[plain == 1])
    assert (own[plain == 1] == 1).all()
    assert -1e-6 <= changed.min() <= changed.max() <= 1 + 1e-6
    assert own.min() >= 0.5


def test_muon_turns_filters_by_an_orthogonal_step_and_moves_the_rest_as_adam_does():
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalised(torch.randn(16, 144) * torch.linspace(1, 4, 16)[:, None]))
    assert 0.6 < singular_values.min() < singular_values.max() < 1.3
    filters, head = torch.randn(8, 4, 3, 3, requires_grad=True), torch.randn(3, 8, requires_grad=True)
    twin, before = head.detach().clone().requires_grad_(), filters.detach() / filters.norm().item() * 8**0.5
    muon, adam = Muon([filters, head], lr=0.1, head_lr=0.01), torch.optim.Adam([twin], 0.01, (0.85, 0.99))
    for step in range(3):
        head.grad = twin.grad = torch.randn(3, 8)
        filters.grad = torch.randn_like(filters) if step == 2 else None
        muon.step(), adam.step()
    torch.testing.assert_close(head, twin)
    expected = before - 0.1 * orthogonalised(filters.grad.flatten(1)).view_as(before)
    torch.testing.assert_close(filters.detach(), expected, atol=3e-3, rtol=0)


def test_whitening_decorrelates_photos_and_turns_grain_down(real_data):
    images = lnoise.CIFAR10(real_data).test_sets[0].read(torch.arange(300))
    white = Whitening()(images)[:, :12].transpose(0, 1).flatten(1)
    assert (white.corrcoef() - torch.eye(12)).abs().max() < 0.25
    assert 0.6 < white.std(1).min() < white.std(1).max() < 1.3
    assert Whitening()((images + torch.randn_like(images)).clamp(0, 1))[:, 11].std() < 0.1


@pytest.mark.parametrize("size", [(8, 8), (28, 28), (17, 64)])
def test_fast_cnn_takes_any_size(size):
    assert lnoise.FastCNN(7, width=0.25)(torch.rand(2, 3, *size)).shape == (2, 7)


@pytest.mark.parametrize("flip", [True, False])
def test_fast_cnn_also_looks_in_the_mirror_where_training_flips(flip):
    fit(method("CrossEntropy", network=NARROW), data(flip=flip), max_epochs=1)
    images, checkpoint = torch.rand(4, 3, 32, 32), torch.load("out/last.ckpt")
    loaded = lnoise.CrossEntropy.load_from_checkpoint("out/last.ckpt").eval()
    assert torch.allclose(loaded(images), loaded(images.flip(3)), atol=1e-5) == flip

    # The checkpoint says whether to.
    state = json.loads(bytes(checkpoint["state_dict"]["_extra_state"].tolist()))
    state["mirrors"] = False
    checkpoint["state_dict"]["_extra_state"] = torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8)
    torch.save(checkpoint, "one_view.ckpt")
    one_view = lnoise.CrossEntropy.load_from_checkpoint("one_view.ckpt").eval()
    torch.testing.assert_close(loaded(images), (one_view(images) + one_view(images.flip(3) if flip else images)) / 2)


def test_flips_alternate_between_epochs():
    split = data(val_fraction=0).train_set
    first, second, third = (boxes[:, 0] > boxes[:, 2] for boxes in (split.boxes(split.index, (e, 0)) for e in range(3)))
    assert 0 < first.sum() < len(first)
    assert first.equal(~second)
    assert first.equal(third)


@pytest.mark.parametrize("name", ["Triage", "CoTeaching", "MInsCorr"])
def test_fast_cnn_brings_its_recipe_to_any_method(name):
    model = method(name, network=NARROW, optimizer=None)
    runner = fit(model, data(train=arrays(80)), max_epochs=None)
    rates = [row["lr"] for row in runner.results.history]
    assert isinstance(runner.optimizers[0], Muon)
    assert rates == pytest.approx(0.16 * (1 - np.arange(16) / 16))
    assert runner.results.summary["test_accuracy"] > 0.8


def test_it_is_the_default_and_has_fast_cnn():
    cli("fit", *helpers.data_arguments(), "--trainer.max_epochs=1")
    assert isinstance(lnoise.Triage.load_from_checkpoint("runs/run_1/last.ckpt").network, lnoise.FastCNN)
    assert torch.load("runs/run_1/last.ckpt")["lnoise"]["method"] == "lnoise.Triage"


def on_digits(kind, noise, keep=lambda digits, place: digits >= 0):
    digits = load_digits()
    is_test = np.arange(len(digits.target)) % 5 == 4
    rows = ~is_test & keep(digits.target, np.arange(len(is_test))), is_test & keep(digits.target, 0)
    train, test = ({"images": digits.images[r] / 16, "labels": digits.target[r]} for r in rows)
    torch.manual_seed(0)
    source = lnoise.Arrays(train, test, noise=noise, crop=False, batch_size=64, val_fraction=0)
    return fit(kind(network=NARROW), source, max_epochs=12, enable_checkpointing=False).results, source.truth


@pytest.mark.parametrize("classes", [2, 10])
def test_it_beats_cross_entropy_and_finds_the_noise_rate(classes):
    ours, plain = (
        on_digits(kind, lnoise.Symmetric(0.3), lambda digits, _: digits < classes)[0].summary
        for kind in (lnoise.Triage, lnoise.CrossEntropy)
    )
    assert ours["test_accuracy"] > max(0.9, plain["test_accuracy"])
    assert ours["estimated_noise_rate"] == pytest.approx(ours["realised_noise_rate"], abs=0.03)
    assert ours["detection_f1"] > 0.9


def test_a_strong_network_on_a_small_set_does_not_come_to_memorise_its_noise():
    source = lnoise.Digits(noise=lnoise.Symmetric(0.5), seed=2)
    torch.manual_seed(2)
    summary = fit(lnoise.Triage(), source, max_epochs=None, enable_checkpointing=False).results.summary
    assert summary["test_accuracy"] > 0.93
    assert summary["estimated_noise_rate"] == pytest.approx(summary["realised_noise_rate"], abs=0.04)


def test_it_tells_images_of_no_class_from_mislabeled_ones():
    results, truth = on_digits(lnoise.Triage, [lnoise.HeldOutClasses(3), lnoise.Symmetric(0.2)])
    verdicts = results.table.sort_values("index")["verdict"].to_numpy()
    assert (verdicts[truth.out_of_set] == "out_of_set").mean() > 0.5
    assert (verdicts[truth.corrupted & ~truth.out_of_set] == "mislabeled").mean() > 0.8


def test_clean_and_unbalanced_classes_are_left_alone():
    results, _ = on_digits(lnoise.Triage, None, lambda digits, place: (digits < 7) | (place % 12 == 0))
    flagged = results.table["verdict"] != "clean"
    assert flagged.mean() < 0.02
    assert flagged[results.table["given_label"] >= "7"].mean() < 0.1
    assert results.summary["test_class_accuracy"] > 0.85


def test_a_pretrained_network_starts_from_an_audit_of_its_features():
    source = data(train=arrays(150), val_fraction=0)
    model = method("Triage", pretrained=True, optimizer=None)
    first_epoch = fit(model, source, max_epochs=1).results.history[0]
    assert first_epoch["selection_precision"] > 0.9 > 1 - source.truth.realised_rate
    assert first_epoch["selection_recall"] > 0.9
