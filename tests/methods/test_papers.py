"""InsCorr's and GRIP's methods against values worked out from their equations."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback

import lnoise
from lnoise.functional.schedules import s2e_drop_rate
from lnoise.functional.selection import spread_threshold
from tests.helpers import Fixed, assert_same, at_epoch, data, fit, method

SOFT = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]])
CLEAN, REVISABLE, DISCARDED = [0.7, 0.2, 0.1], [0.08, 0.82, 0.1], [0.01, 0.5, 0.49]


def grip(probabilities, epoch, **kwargs):
    model = lnoise.GRIP(**kwargs)
    model.network = Fixed(probabilities)
    batch = at_epoch(model, epoch, [0] * len(probabilities))
    model.warming_up = epoch < 10
    model.bank.update(soft_labels=SOFT, prediction_sums=torch.zeros(3, 3))
    # A million earlier samples hold the threshold at 0.1.
    model.bank["moments"] += torch.tensor([1e6, 1e5, 1e4])
    return model, model.step(batch).item()


def entropy(p):
    return -sum(value * math.log(value) for value in p)


def fit_term(p, label):
    return -0.5 * math.log(p[label]) - 0.5 * sum(s * math.log(v) for s, v in zip(SOFT[label].tolist(), p, strict=True))


def test_grip_loss_and_divergence():
    model, loss = grip([CLEAN], epoch=1)
    assert loss == pytest.approx(0.355600, abs=1e-6)
    assert model.bank["distance"].item() == pytest.approx(0.038041, abs=1e-6)


def test_grip_keeps_relabels_and_discards():
    loss = grip([CLEAN, REVISABLE, DISCARDED], epoch=20)[1]
    bonus = 0.5 * (entropy(CLEAN) + entropy(REVISABLE) + entropy(DISCARDED)) / 3
    assert loss == pytest.approx((fit_term(CLEAN, 0) + fit_term(REVISABLE, 1)) / 2 - bonus, abs=1e-6)


@pytest.mark.parametrize(("settings", "relabels"), [({}, False), ({"min_agreement": 0}, True)])
def test_grip_relabels_only_if_it_predicts_most_of_the_labels_that_it_keeps(settings, relabels):
    kept_but_missed = [0.35, 0.4, 0.25]
    loss = grip([kept_but_missed, REVISABLE], epoch=20, entropy_weight=0, **settings)[1]
    terms = [fit_term(kept_but_missed, 0), fit_term(REVISABLE, 1)][: 1 + relabels]
    assert loss == pytest.approx(sum(terms) / len(terms), abs=1e-6)


def test_grips_new_labels_reach_neither_the_threshold_nor_the_soft_labels():
    relabelling, plain = (grip([CLEAN, REVISABLE, DISCARDED], 20, relabel=relabel)[0] for relabel in (True, False))
    assert_same(dict(relabelling.bank) | {"loss_total": None}, dict(plain.bank) | {"loss_total": None})
    assert_same(relabelling.bank["prediction_sums"], torch.tensor([CLEAN, [0.0] * 3, [0.0] * 3]), 1e-6)


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ({"select": False}, (fit_term(CLEAN, 0) + fit_term(REVISABLE, 0)) / 2),
        ({"relabel": False}, fit_term(CLEAN, 0)),
        ({"relabel": False, "soft_weight": 0}, -math.log(0.7)),
        ({"relabel": False, "criterion": "loss"}, 0),
        ({"relabel": False, "per_batch": True}, (fit_term(CLEAN, 0) + fit_term(REVISABLE, 0)) / 2),
        ({"relabel": False, "label_smoothing": 0.3}, -(0.9 * math.log(0.7) + 0.05 * math.log(0.2 * 0.1))),
        ({"relabel": False, "entropy_weight": 1, "entropy_on_discarded": False}, fit_term(CLEAN, 0) - entropy(CLEAN)),
    ],
)
def test_grip_ablations(switch, expected):
    settings = {"entropy_weight": 0, "deviations": 1} | switch
    assert grip([CLEAN, REVISABLE], epoch=20, **settings)[1] == pytest.approx(expected, abs=1e-6)


def test_grip_selects_after_the_warm_up_with_a_ramped_threshold():
    seen = []

    def note(trainer, model, batch, number):
        distances = model.bank["distance"][model.feed.index]
        if number == 0 and model.epoch >= 2:
            threshold = spread_threshold(model.bank["moments"], model.alpha)
            assert threshold == pytest.approx(float(distances.mean() + model.alpha * distances.std()), abs=1e-6)
            seen.append(model.alpha)

    model = method("GRIP", warm_up_epochs=2, deviations=0.2, deviation_ramp_epochs=2)
    history = fit(model, max_epochs=6, callbacks=[LambdaCallback(on_train_batch_start=note)]).results.history
    assert seen == pytest.approx([1, 0.6, 0.2, 0.2])
    assert [row["kept_fraction"] == 1 for row in history] == [True, True, False, False, False, False]


@pytest.mark.parametrize(("epoch", "kept"), [(0, [0.9, 0.1, 0.5, 0.2]), (5, [0.9, 0.5, 0.2]), (50, [0.9, 0.5])])
def test_mentornet_averages_the_smallest_losses(epoch, kept):
    model = lnoise.MentorNet(noise_rate=0.5)
    model.network = Fixed([[p, 1 - p] for p in (0.9, 0.1, 0.5, 0.2)])
    loss = model.step(at_epoch(model, epoch, [0] * 4, num_classes=2))
    assert loss.item() == pytest.approx(-sum(map(math.log, kept)) / len(kept))


def test_the_noise_rate_defaults_to_the_injected_one():
    assert fit(method("MentorNet", noise_rate=None)).results.summary["assumed_noise_rate"] == 0.3


def test_s2e_trains_each_candidate_afresh_then_the_best():
    starts = []

    def note(trainer, model):
        if model.epoch == 0:
            assert not trainer.optimizers[0].state
            starts.append((model.schedule, model.network[0].weight.detach().clone()))
        assert model.drop_rate() == s2e_drop_rate(tuple(starts[-1][0]), model.epoch / model.epochs)

    model = method("S2E", rounds=2, candidates=2, trial_epochs=4)
    runner = fit(model, callbacks=[LambdaCallback(on_train_epoch_start=note)])
    scores = [row["val_accuracy"] for row in runner.results.history if row["epoch"] == 3][:4]
    assert runner.results.summary["trial_accuracies"] == pytest.approx(scores)
    assert starts[4][0] == starts[scores.index(max(scores))][0]
    assert len({tuple(schedule) for schedule, _ in starts}) == 4
    assert all(torch.equal(weight, model.builder.fresh_network(n)[0].weight) for n, (_, weight) in enumerate(starts))
    assert (model.bank["beta_shapes"] > 1).any()
    assert (len(runner.results.history), runner.max_epochs) == (20, 4)
    assert "assumed_noise_rate" not in runner.results.summary


@pytest.mark.parametrize("count", [0, 500, 1000])
def test_s2es_short_trials_find_a_schedule_that_drops_about_the_wrong_share(count):
    """Of 2,000 images in ten classes, `count` belong to none."""
    rng, labels = np.random.default_rng(0), np.arange(2000) % 10
    images = rng.integers(0, 150, (2000, 8, 8, 3)) + 100 * rng.integers(0, 2, (10, 8, 8, 3))[labels]
    images[:count] = rng.integers(0, 250, (count, 8, 8, 3))
    model = lnoise.S2E(network=lambda n: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, n)), candidates=1)
    open_set = lnoise.Arrays(
        {"images": images.astype(np.uint8), "labels": labels}, crop=False, flip=False, seed=0, val_fraction=0.3
    )
    history = fit(model, open_set, max_epochs=8, enable_checkpointing=False).results.history
    assert 1 - history[-1]["kept_fraction"] == pytest.approx(count / 2000, abs=0.1)


def test_early_stopping_and_the_best_checkpoint_see_only_the_final_stage():
    impatient = EarlyStopping("val_loss", patience=1, min_delta=100)
    history = fit(method("S2E"), callbacks=[impatient]).results.history
    assert [row["stage"] for row in history] == [0, 0, 1, 1, 2, 2]
    assert torch.load("out/best.ckpt")["lnoise"]["training"]["stage"] == 2


@pytest.mark.parametrize("name", ["Mix", "SInsCorr"])
def test_a_found_schedule_is_handed_on(name):
    fit(method("S2E"), folder="search")
    model = method(name, schedule=Path("search"))
    results = fit(model, data(val_fraction=0)).results
    assert len(results.history) == 4
    assert model.schedule == json.loads(Path("search/summary.json").read_text())["schedule"]


def test_s2e_can_co_teach():
    model = method("S2E", networks=2)
    fit(model)
    assert not torch.equal(*(member[0].weight for member in model.members))
