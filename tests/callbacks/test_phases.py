from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

import lnoise
from lnoise.callbacks.correction.perturbations import find_corrections
from lnoise.core.batch import Batch
from lnoise.functional.losses import sample_losses
from lnoise.functional.soft_labels import collect_predictions, next_soft_labels
from tests.helpers import arrays, assert_same, data, fit, method


def test_soft_labels_are_running_means_of_correct_predictions():
    bank = {"prediction_sums": torch.zeros(3, 3)}
    p = torch.tensor([[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.1, 0.8, 0.1], [0.7, 0.2, 0.1]])
    collect_predictions(bank["prediction_sums"], p, torch.tensor([0, 0, 0, 1]))
    first = next_soft_labels(torch.zeros(3, 3), bank["prediction_sums"], 0.75)
    assert_same(first, torch.tensor([[0.7, 0.2, 0.1], [1 / 3] * 3, [1 / 3] * 3]), 1e-6)
    second = next_soft_labels(first, torch.tensor([[0.0, 0, 0], [0, 2, 0], [0, 0, 0]]), 0.75)
    assert_same(second, torch.tensor([[0.7, 0.2, 0.1], [0.25, 0.5, 0.25], [1 / 3] * 3]), 1e-6)


def test_a_users_callbacks_take_the_place_of_the_methods():
    by_method, by_callbacks, default = method("GRIP", warm_up_epochs=3, momentum=0.9), method("GRIP"), method("GRIP")
    fit(by_method), fit(default)
    fit(by_callbacks, callbacks=[lnoise.WarmUp(3), lnoise.SoftLabelEMA(0.9)])
    assert_same(by_callbacks.state_dict(), by_method.state_dict())
    assert not torch.equal(default.network[0].weight, by_method.network[0].weight)
    with pytest.raises(lnoise.InputError, match="set it on the callback alone"):
        fit(method("GRIP", warm_up_epochs=2), callbacks=[lnoise.WarmUp(3)])


def test_inscorr_is_mentornet_until_the_switch_then_trains_on_both_groups():
    before = {}

    def note(trainer, model):
        if model.epoch == 1:
            feed = model.feed
            before["losses"] = sample_losses(model.logits_of(feed), feed.labels[feed.index])

    model = method("MInsCorr", correction_epoch=2)
    corrected = fit(model, callbacks=[LambdaCallback(on_train_epoch_end=note)]).results.history
    plain = fit(method("MentorNet")).results.history
    assert [a["train_loss"] == b["train_loss"] for a, b in zip(corrected, plain, strict=True)] == [1, 1, 0, 0]
    largest = model.feed.index[before["losses"].topk(33 - int(0.7 * 33)).indices]
    assert model.bank["discarded"].nonzero()[:, 0].tolist() == sorted(largest.tolist())


@pytest.mark.parametrize(("name", "changes"), [("SInsCorr", True), ("Mix", False)])
def test_only_discarded_images_change_and_only_within_the_budget(name, changes):
    model = method(name, schedule=[0.5] * 12)
    fit(model, data(crop=False, flip=False))
    index, shown = model.feed.index, []
    model.network.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    original = model.feed.read(index)
    model.fitting.takeover(Batch(original, model.feed.labels[index], index))
    change = (shown[0] - original).abs().amax((1, 2, 3))
    assert change.max() <= 8 / 255 + 1e-6
    assert torch.equal(change > 0, model.bank["discarded"][index] & changes)


def test_repeated_correction_starts_from_the_original_images():
    attacked = []

    class Brighten:
        def __init__(self, network):
            pass

        def perturb(self, x, y):
            attacked.append(x)
            return x + 0.01

    switch = lnoise.CorrectionSwitch(1, attack=Brighten, repeat_every=2)
    fit(method("MentorNet"), data(crop=False, flip=False), callbacks=[switch])
    assert len(attacked) == 2
    assert_same(attacked[1] * 255, (attacked[1] * 255).round(), 1e-5)


def test_scoring_and_attacking_leave_the_network_as_it_was():
    model = method("CrossEntropy", stateful=True)
    fit(model)
    model.train().zero_grad()
    model.network[2].eval()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    model.logits_of(model.feed)
    find_corrections(model.network, model.feed, model.feed.index, partial(lnoise.PGD, steps=2), None)
    assert_same(model.state_dict(), before)
    assert [layer.training for layer in model.network][:3] == [True, True, False]
    assert all(weight.grad is None and weight.requires_grad for weight in model.parameters())


def test_corrections_hold_up_under_new_crops_and_flips():
    model = method("CrossEntropy", network=partial(lnoise.CNN7, width=0.125), optimizer=None)
    fit(model, data(train=arrays(64, side=16), test=None), max_epochs=3)
    feed, network = model.feed, model.network.eval()
    boxes = feed.boxes(feed.index, (99, 0))
    views = feed.read(feed.index, boxes)

    def gain():
        corrections = find_corrections(network, feed, feed.index, partial(lnoise.PGD, steps=20), None)
        loss = partial(torch.nn.functional.cross_entropy, target=feed.labels[feed.index])
        return loss(network(views)) - loss(network(corrections.apply(views, feed.index, boxes)))

    through_views = gain()
    feed.crop = feed.flip = False
    assert through_views > max(0, 1.2 * gain())


def test_selection_precision_and_recall():
    model, datamodule = method("MentorNet"), data()
    last = fit(model, datamodule).results.history[-1]
    kept = {index for index in model.feed.index.tolist() if model.bank["kept"][index]}
    clean = {index for index in model.feed.index.tolist() if model.feed.labels[index] == index % 3}
    assert last["selection_precision"] == pytest.approx(len(kept & clean) / len(kept))
    assert last["selection_recall"] == pytest.approx(len(kept & clean) / len(clean))
