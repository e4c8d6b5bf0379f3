"""Each baseline against values worked out from its equations, in plain Python or NumPy."""

import math
from math import log
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax
from scipy.stats import entropy
from torch import nn

import lnoise
from lnoise.core.bank import Bank
from lnoise.methods.cmwnet import size_groups
from lnoise.methods.dividemix import clean_chance
from lnoise.methods.forward import estimate_transition
from lnoise.methods.parts.teacher import Teacher
from lnoise.networks.build import Ensemble
from lnoise.networks.heads import EmbeddingHead, SubCentres
from tests.helpers import Fixed, arrays, assert_same, at_epoch, data, fit, method

P = [0.7, 0.2, 0.1]
FIRST = [[0.8, 0.1, 0.1], [0.1, 0.6, 0.3], [0.5, 0.3, 0.2], [0.2, 0.1, 0.7]]
SECOND = [[0.6, 0.3, 0.1], [0.7, 0.2, 0.1], [0.4, 0.5, 0.1], [0.1, 0.1, 0.8]]


def ce(targets, p):
    return -(np.array(targets) * np.log(p)).sum(-1)


def prepared(name, *networks, labels=None, epoch=100, warming_up=False, **settings):
    model = getattr(lnoise, name)(**settings)
    members = [network if isinstance(network, nn.Module) else Fixed(network) for network in networks]
    model.network = members[0] if len(members) == 1 else Ensemble(members)
    batch = at_epoch(model, epoch, [0] * len(networks[0]) if labels is None else labels)
    model.warming_up, model.warm_up_epochs = warming_up, 10
    return model, batch


def loss_of(name, *networks, **settings):
    model, batch = prepared(name, *networks, **settings)
    return model.step(batch).item()


def mean_loss(*probabilities):
    return -np.log(probabilities).mean()


NCE, RCE = log(0.7) / log(0.7 * 0.2 * 0.1), 9.210340 * 0.3
SOFT = 0.9 * np.eye(3)[0] + 0.1 * np.array(P)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("CrossEntropy", {}, -log(0.7)),
        ("GCE", {}, (1 - 0.7**0.7) / 0.7),
        ("SCE", {}, -0.1 * log(0.7) + RCE),
        ("NCERCE", {"normalised_weight": 10, "reverse_weight": 0.1}, 10 * NCE + 0.1 * RCE),
        ("AGCE", {}, (1.6**0.6 - 1.3**0.6) / 0.6),
        (
            "AGCE",
            {"offset": 6, "exponent": 1.5, "weight": 4, "normalised_weight": 1},
            NCE + 4 * (7**1.5 - 6.7**1.5) / 1.5,
        ),
        ("LabelSmoothing", {"smoothing": 0.3}, ce([0.8, 0.1, 0.1], P)),
        ("ELR", {}, -log(0.7) + 3 * log(1 - 0.3 * (0.49 + 0.04 + 0.01))),
        ("SELC", {}, ce(SOFT, P)),
        ("SELC", {"warming_up": True}, -log(0.7)),
    ],
)
def test_one_sample(name, settings, expected):
    assert loss_of(name, [P], **settings) == pytest.approx(expected, rel=1e-5)


def test_self_adaptive_weighs_by_confidence():
    p = np.array(FIRST[:2])
    targets = 0.9 * np.eye(3)[[0, 0]] + 0.1 * p
    assert loss_of("SelfAdaptive", FIRST[:2]) == pytest.approx(np.average(ce(targets, p), weights=targets.max(1)))


def test_ols_uses_the_last_epochs_correct_predictions():
    model, batch = prepared("OLS", FIRST)
    assert model.step(batch).item() == pytest.approx(0.5 * mean_loss(0.8, 0.1, 0.5, 0.2))
    model.on_epoch_trained()
    assert model.step(batch).item() == pytest.approx(ce([0.5 + 0.325, 0.1, 0.075], FIRST).mean())
    assert model.bank["soft_labels"][1].tolist() == pytest.approx([1 / 3] * 3)


def test_forward_estimates_and_applies_the_transition():
    p = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.4, 0.6], [0.3, 0.7], [0.1, 0.9]])
    assert_same(estimate_transition(p, 100), p[[0, 4]])
    assert_same(estimate_transition(p, 97), p[[1, 3]])
    assert_same(estimate_transition(p, 75), p[[2, 2]])
    model, batch = prepared("Forward", [P], labels=[1])
    model.bank["transition"] = torch.tensor([[0.6, 0.4, 0], [0.1, 0.8, 0.1], [0.5, 0, 0.5]])
    assert model.step(batch).item() == pytest.approx(-log(0.7 * 0.4 + 0.2 * 0.8))


def test_joint_learns_labels_then_trains_on_them():
    model, p = lnoise.Joint(history_epochs=2), np.array(FIRST)
    model.network = Fixed(FIRST)
    batch = at_epoch(model, 80, [0] * 4, stages=2)
    expected = mean_loss(*p[:, 0]) + entropy([1 / 3] * 3, p.mean(0)) + 0.5 * entropy(p, axis=1).mean()
    assert model.step(batch).item() == pytest.approx(expected)
    model.timeline.locate, model.network = lambda _: (0, 81), Fixed(SECOND)
    model.step(batch)
    model.on_epoch_trained()
    model.timeline.locate = lambda _: (1, 0)
    assert model.step(batch).item() == pytest.approx(ce((p + SECOND) / 2, SECOND).mean(), abs=1e-3)


def test_joint_holds_its_learning_rate_in_the_first_stage():
    rates = [row["lr"] for row in fit(method("Joint", label_lr=0.05)).results.history]
    assert rates == pytest.approx([0.05] * 4 + [0.1, 0.1, 0.1 * 0.5 / 0.6, 0.1 * 0.25 / 0.6])


def test_sigua_ascends_on_the_next_losses_only():
    assert loss_of("SIGUA", FIRST, noise_rate=0.5) == pytest.approx(mean_loss(0.8, 0.5) - 0.01 * mean_loss(0.2))
    assert loss_of("SIGUA", FIRST, noise_rate=0) == pytest.approx(mean_loss(0.8, 0.1, 0.5, 0.2))


@pytest.mark.parametrize(
    ("name", "settings", "first", "second"),
    [
        # The networks disagree on samples 1 and 2.
        ("Decoupling", {}, (0.1, 0.5), (0.7, 0.4)),
        ("CoTeaching", {"noise_rate": 0.5}, (0.8, 0.1), (0.6, 0.4)),
        ("CoTeachingPlus", {"noise_rate": 0.5, "warming_up": True}, (0.8, 0.1), (0.6, 0.4)),
        ("CoTeachingPlus", {"noise_rate": 0.5}, (0.1,), (0.4,)),
        ("CoTeachingPlus", {"noise_rate": 0.9}, (0.1, 0.5), (0.7, 0.4)),
        ("PeerLearning", {"noise_rate": 0.5}, (0.8, 0.1, 0.5), (0.6, 0.7, 0.4)),
    ],
)
def test_what_each_of_two_networks_learns_from(name, settings, first, second):
    assert loss_of(name, FIRST, SECOND, **settings) == pytest.approx(mean_loss(*first) + mean_loss(*second))


def test_coteaching_plus_without_disagreement():
    assert loss_of("CoTeachingPlus", [P], [P], noise_rate=0.5) == pytest.approx(2 * mean_loss(0.7))
    assert loss_of("CoTeachingPlus", [P], [P], noise_rate=0.5, fallback_steps=100) == 0


def test_jocor():
    p, q = np.array(FIRST), np.array(SECOND)
    joint = -0.15 * np.log(p[:, 0] * q[:, 0]) + 0.85 * (entropy(p, q, axis=1) + entropy(q, p, axis=1))
    assert loss_of("JoCoR", FIRST, SECOND, noise_rate=0.5, agreement_weight=0.85) == pytest.approx(
        np.sort(joint)[:2].mean()
    )


def test_subcenter_adds_its_margin_to_the_nearest_centre():
    head, angles = SubCentres(2, 3, 2, scale=4), torch.tensor([[0.3, 2], [1, -1.5], [3, 2.5]])
    head.weight.data = 7 * torch.stack([angles.cos(), angles.sin()], dim=2)
    model, batch = prepared("SubCenter", head, labels=[0], scale=4, margin=0.5)
    batch.images = torch.tensor([[5.0, 0]])
    assert model.step(batch).item() == pytest.approx(-log(softmax(4 * np.cos([0.8, 1, 2.5]))[0]), rel=1e-5)


def test_plc_relabels_below_a_rising_threshold():
    model, batch = prepared("PLC", [[0.1, 0.6, 0.3], [0.25, 0.7, 0.05]])
    for labels, threshold in (([1, 0], 0.3), ([1, 0], 0.4), ([1, 1], 0.4)):
        model.step(batch)
        model.on_epoch_trained()
        assert (model.bank["labels"].tolist(), model.bank["threshold"].item()) == (labels, pytest.approx(threshold))
    assert model.step(batch).item() == pytest.approx(mean_loss(0.6, 0.7))


def test_selfie_refurbishes_steady_samples_and_keeps_them_over_a_restart():
    model, batch = prepared("SELFIE", FIRST, noise_rate=0.8, history_epochs=3)
    model.bank["history"][:] = torch.tensor([[0, 1, 0], [1, 1, 1], [0, 2, 2], [2, 2, 1]])
    assert model.step(batch).item() == pytest.approx(mean_loss(0.8, 0.6))
    model.timeline.lengths, model.timeline.locate, model.warming_up = [200, 200], lambda _: (1, 0), True
    with model.bank.starting_stage():
        model.on_stage_start()
    assert model.bank["drop_rate"] == 0.75
    assert model.step(batch).item() == pytest.approx(mean_loss(0.8, 0.6, 0.5, 0.2))


class Reading(nn.Module):
    """Its "images" are logits already."""

    def __init__(self, factor=1.0):
        super().__init__()
        self.factor = nn.Parameter(torch.tensor(factor))

    def forward(self, images):
        return self.factor * images


def show(model, batch, *views):
    """View n of the samples is the n-th table of logits; later ones repeat the others."""
    tables = [torch.tensor(np.array(view)).float() for view in views]
    batch.images = tables[0]
    model.feed.views = lambda index, draw: tables[draw[1] % len(tables)][index]


def fixed_draws(model):
    model.fitting.rng = SimpleNamespace(
        beta=lambda a, b, size=None: 0.25 if size is None else np.full(size, 0.25),
        permutation=lambda size: np.roll(np.arange(size), 1),
        integers=lambda high, size: np.zeros(size, int),
    )


def test_josrc():
    model, batch = prepared("JoSRC", Reading(), labels=[0] * 4, smoothing=0.2, clean_threshold=0.9, final_threshold=0.9)
    show(model, batch, np.log(FIRST), np.log(SECOND))
    p, other, q = np.array(FIRST), np.array(SECOND), [0.8, 0.1, 0.1]
    assert [1 - jensenshannon(row, q, base=2) ** 2 >= 0.9 for row in p] == [True, False, True, False]
    taught = (p + other) / 2
    targets = [q, softmax(taught[1] / 10), q, taught[3]]
    consistency = [1, -1, 1, 1] * (entropy(p, other, 2, axis=1) + entropy(other, p, 2, axis=1))
    assert model.step(batch).item() == pytest.approx((ce(targets, p) + ce(targets, other) + consistency).mean() / 2)


def test_josrcs_default_thresholds_are_the_published_ones_at_80_classes():
    model = lnoise.JoSRC()
    model.warming_up, model.warm_up_epochs = False, 10
    for epoch, threshold in ((10, 0.75), (200, 0.95)):
        model.fitting.started_stage = None
        at_epoch(model, epoch, [0], num_classes=80)
        assert model.threshold() == pytest.approx(threshold, abs=0.005)


def test_the_teacher_is_a_moving_average():
    owner = SimpleNamespace(network=Reading(1.0), bank=Bank())
    teacher = Teacher(owner, 0.9)
    teacher.follow()
    owner.network.factor.data.fill_(2)
    teacher.follow()
    assert teacher.network(torch.ones(1)).item() == pytest.approx(1.1)


def test_coldl():
    heads = [EmbeddingHead(3, 3), EmbeddingHead(3, 3)]
    for head in heads:
        head.embed = Reading(0.5)
        head.classify.weight.data, head.classify.bias.data = 2 * torch.eye(3), torch.zeros(3)
    model, batch = prepared("CoLDL", *heads, labels=[0] * 4, epoch=199, smoothing=0.2)
    z, q, start = np.log([FIRST, SECOND]), np.array([0.8, 0.1, 0.1]), np.array([1.0, 0, 0])
    show(model, batch, *z), fixed_draws(model)
    model.bank["label_logits"][:] = torch.tensor(start)
    s, expected = softmax(start), 0
    for own, clean, unclean in ((0, [1, 0], [2, 3]), (1, [0, 2], [3, 1])):
        p = np.exp(z[own][clean])
        mixed = softmax(0.25 * z[own][unclean] + 0.75 * z[own][clean[0]], axis=1)
        cosines = (z[0] * z[1]).sum(1) / np.linalg.norm(z, axis=2).prod(0)
        fit = (ce(q, p) + entropy(p, axis=1)).mean() + 0.3 * entropy(mixed, s[None], axis=1).mean()
        expected += 0.9 * fit + 0.1 * ce(q, s) + 0.1 * (2 - 2 * cosines).mean()
    assert model.step(batch).item() == pytest.approx(expected, rel=1e-5)
    # Sample 0 is clean for the first network and no mixing partner, so only L_3 moves its distribution.
    assert model.bank["label_logits"][0, 0].tolist() == pytest.approx(start - 200 * 0.1 * (s - q) / 2, abs=1e-4)


def test_dividemix():
    model, batch = prepared("DivideMix", Reading(1.0), Reading(2.0), labels=[0] * 4, epoch=18)
    z = np.log([FIRST, SECOND])
    show(model, batch, *z), fixed_draws(model)
    model.bank["clean_chance"][0, 0] = 0.8
    labelled = 0.8 * np.eye(3)[0] + 0.2 * np.exp(z[:, 0]).mean(0)
    unlabelled = (np.exp(z[:, 3]).mean(0) + softmax(2 * z[:, 3], axis=1).mean(0)) / 2
    targets = np.array([t**2 / (t**2).sum() for t in (labelled, labelled, unlabelled, unlabelled)])
    inputs = np.array([z[1, 0], z[0, 0], z[1, 3], z[0, 3]])
    inputs, targets = (0.75 * rows + 0.25 * np.roll(rows, 1, 0) for rows in (inputs, targets))
    p = softmax(inputs, axis=1)
    expected = ce(targets, p)[:2].mean() + 25 * 0.5 * ((p - targets)[2:] ** 2).mean() + entropy([1] * 3, p.mean(0))
    assert model.mixmatch(0, torch.tensor([0]), torch.tensor([3]), 0).item() == pytest.approx(expected, rel=1e-5)
    assert (clean_chance(torch.tensor([0, 0.1, 0.05, 0.9, 1])) > 0.5).tolist() == [True, True, True, False, False]


def test_cmwnet():
    model, batch = prepared("CMWNet", Reading(), labels=[0, 1, 2, 0])
    z, given = np.log(FIRST), np.eye(3)[[0, 1, 2, 0]]
    show(model, batch, z), fixed_draws(model)
    model.batch_number = 1
    # V(loss) = sigmoid(-loss) for the larger class, and 1/2 for the others.
    model.bank["weight_net"].zero_()[[0, 300]] = torch.tensor([1.0, -1.0])
    p = softmax(0.75 * z + 0.25 * np.roll(z, 1, 0), axis=1)
    v = np.where(given[:, 0], 1 / (1 + 1 / p[:, 0]), 0.5)

    def c(i, j):
        return v[j] * ce(given[j], p[i]) + (1 - v[j]) * ce(FIRST[j], p[i])

    assert model.step(batch).item() == pytest.approx(np.mean([0.75 * c(i, i) + 0.25 * c(i, i - 1) for i in range(4)]))
    assert size_groups(torch.tensor([500, 9, 90, 10, 100])).tolist() == [2, 0, 1, 0, 1]


def test_cmwnets_meta_step_learns_to_distrust_large_losses():
    model = method("CMWNet", meta_every=1, meta_lr=0.02, optimizer=lambda weights: torch.optim.SGD(weights, lr=0.5))
    fit(model, data(train=arrays(200), batch_size=40), max_epochs=12, enable_checkpointing=False)
    start = method("CMWNet")
    start.feed, start.builder.task.classes = model.feed, model.classes
    start.on_stage_start()
    losses, labels = torch.tensor([2.0] * 3), torch.arange(3)
    before, after = (model.label_weights(m.bank["weight_net"], losses, labels).mean() for m in (start, model))
    assert after < min(before, 0.3)


@pytest.mark.parametrize("name", ["Decoupling", "DivideMix"])
def test_a_network_that_sits_out_is_left_as_it_was(name):
    rested, before = [], {}

    def snapshot(trainer, member):
        state = trainer.optimizers[0].state
        return [t.clone() for w in member.parameters() for t in (w.data, *state.get(w, {}).values())]

    def start(trainer, model, *_):
        before.update({member: snapshot(trainer, member) for member in model.members})

    def end(trainer, model, *_):
        for member in model.optimisation.idle:
            assert_same(snapshot(trainer, member), before[member])
            rested.append(member)

    model = method(name, optimizer=lambda weights: torch.optim.AdamW(weights, lr=0.02))
    fit(model, callbacks=[LambdaCallback(on_train_batch_start=start, on_train_batch_end=end)])
    assert set(rested) == set(model.members)


def test_correction_on_top_of_coteaching_needs_only_the_callback():
    switch, model = (
        lnoise.CorrectionSwitch(2, attack=lambda network: lnoise.PGD(network, steps=2)),
        method("CoTeaching"),
    )
    results = fit(model, callbacks=[switch]).results
    plain = fit(method("CoTeaching")).results
    assert [a["train_loss"] == b["train_loss"] for a, b in zip(results.history, plain.history, strict=True)] == [
        1,
        1,
        0,
        0,
    ]
    assert len(switch.corrections.levels) - 1 == model.bank["discarded"].sum() == 33 - math.floor(0.7 * 33)
    test = model.trainer.datamodule.test_sets[0]
    each = [(model.logits_of(test, member).argmax(1) == test.labels).float().mean() for member in model.members]
    assert results.summary["test_member_accuracy"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize(("steps", "asked", "weight"), [(78_000, None, 0.85), (3750, None, 0.425), (100, 0.9, 0.9)])
def test_jocors_default_agreement_is_lower_in_a_short_run(steps, asked, weight):
    model = lnoise.JoCoR(agreement_weight=asked)
    at_epoch(model, 0, [0, 1], epochs=steps)
    assert model.agreement_weight == pytest.approx(weight)
