"""The audit's verdicts on features whose truth is known."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score

import lnoise
from lnoise.detection.minimise import minimise
from lnoise.detection.neighbours import nearest
from lnoise.detection.noise_model import Assumptions, NoiseModel, fit_noise
from lnoise.detection.points import Points
from lnoise.detection.probe import PENALTIES, sharpness
from lnoise.detection.probe import Ridge as OwnRidge
from lnoise.detection.sorting import sort_samples
from tests.helpers import clusters


def audited(content):
    return lnoise.audit(content).sort_values("index", ignore_index=True)


@pytest.mark.parametrize(
    ("sizes", "flipped", "outside"),
    [
        ([300] * 2, 0.2, 0),
        ([20] * 10, 0.2, 0),
        ([20] * 100, 0.3, 0),
        ([300] * 6, 0, 0.4),
        ([150] * 6, 0.2, 0.2),
        ([800, 200, 50, 15], 0.1, 0),
    ],
)
def test_it_tells_the_three_kinds_apart(sizes, flipped, outside):
    content, truth = clusters(sizes, flipped, outside)
    table = audited(content)
    wrong, summary = truth != content["labels"], table.attrs["summary"]
    assert f1_score(wrong, table["verdict"] != "clean") > 0.93
    assert summary["estimated_noise_rate"] == pytest.approx(wrong.mean(), abs=0.04)
    assert summary["estimated_out_of_set_rate"] == pytest.approx(outside, abs=0.04)
    mislabeled = (table["verdict"] == "mislabeled") & (truth >= 0)
    assert not flipped or (table["suggested_label"][mislabeled].astype(int) == truth[mislabeled]).mean() > 0.95


@pytest.mark.parametrize("sizes", [[300] * 2, [20] * 10, [800, 200, 50, 15, 4, 1]])
@pytest.mark.parametrize("spread", [0.6, 2.0])
def test_clean_labels_are_left_alone_even_where_classes_overlap(sizes, spread):
    content, _ = clusters(sizes, spread=spread)
    flagged = ~audited(content)["verdict"].isin(["clean", "unjudged"])
    assert flagged.mean() < 0.02
    assert flagged[content["labels"] == len(sizes) - 1].mean() < 0.05


def test_it_finds_which_class_is_taken_for_which():
    content, _ = clusters([200] * 4)
    content["labels"][:70] = 1
    table = audited(content)
    assert (table["suggested_label"][:200] == "0").mean() > 0.98
    assert table.attrs["summary"]["confusion"]["0"] == {"0": 130}


def test_copies_of_a_wrong_image_do_not_vouch_for_one_another():
    content, _ = clusters([100] * 3, flipped=0.1)
    content["features"][:25], content["labels"][:25] = content["features"][0], 2
    assert set(audited(content)["suggested_label"][:25]) == {"0"}


@pytest.mark.parametrize(("samples", "classes"), [(1200, 10), (60, 3), (2000, 2), (600, 40)])
def test_features_that_say_nothing_change_nothing(samples, classes):
    rng = np.random.default_rng(0)
    table = audited({"features": rng.normal(size=(samples, 32)), "labels": rng.integers(0, classes, samples)})
    summary = table.attrs["summary"]
    assert set(table["verdict"]) == {"unjudged"}
    assert (summary["estimated_noise_rate"], summary["noise_rate_interval"]) == (None, [0, 1])
    assert summary["cleaned"] == {"kept": samples}
    assert "this data cannot be judged" in summary["cautions"][0]


def test_weak_features_flag_labels_for_review_and_change_none():
    summary = audited(clusters([100] * 10, flipped=0.3, spread=4)[0]).attrs["summary"]
    assert summary["verdicts"]["suspect"] > 10
    assert summary["cleaned"] == {"kept": 1000}
    assert "only weakly" in summary["cautions"][0]


@pytest.mark.parametrize("classes", [5, 30])
def test_scores_are_calibrated_and_the_interval_holds_the_rate(classes):
    content, truth = clusters([3000 // classes] * classes, flipped=0.2, spread=2)
    table = audited(content)
    wrong = truth != content["labels"]
    for rows in (table["score"].between(0.05, 0.5), table["score"].between(0.5, 0.95), table["score"] > 0.95):
        assert wrong[rows].mean() == pytest.approx(table["score"][rows].mean(), abs=0.15)
    low, high = table.attrs["summary"]["noise_rate_interval"]
    assert 0.05 < low < wrong.mean() < high < 0.4


@pytest.mark.parametrize("classes", [3, 15])
def test_the_order_of_the_input_changes_nothing(classes):
    content, _ = clusters([40] * classes, flipped=0.2, outside=0.1, spread=1.5)
    content["features"][::10] = content["features"][1::10]
    order = np.random.default_rng(0).permutation(40 * classes)
    shuffled = audited({name: values[order] for name, values in content.items()})
    columns = ["verdict", "suggested_label", "score"]
    expected = audited(content)[columns].iloc[order].reset_index(drop=True)
    pd.testing.assert_frame_equal(shuffled[columns], expected, atol=1e-4)


def test_two_names_for_one_class_are_reported_and_kept():
    content, _ = clusters([150] * 3)
    content["labels"][:50] = 3
    content["labels"][150:160] = 3
    table = audited(content)
    assert table.attrs["summary"]["cautions"] == ["0, 3 cannot be told apart, and may be names for one class"]
    assert table.index[table["verdict"] != "clean"].tolist() == list(range(150, 160))


def test_one_picture_cannot_be_right_under_two_labels():
    content, _ = clusters([100] * 3)
    content["features"][[0, 100]] = content["features"][[0, 100]].mean(0)
    assert sorted(audited(content)["verdict"][[0, 100]]) == ["clean", "suspect"]


@pytest.mark.parametrize("are_telling", [True, False])
def test_names_find_strays_that_share_a_label_unless_they_say_nothing(are_telling):
    generator = torch.Generator().manual_seed(0)
    centres, arbitrary = torch.nn.functional.normalize(torch.randn(2, 4, 200, generator=generator), dim=2)
    kinds = torch.arange(4).repeat_interleave(torch.tensor([100, 100, 100, 40]))
    features = centres[kinds] + 0.1 * torch.randn(340, 200, generator=generator)
    beliefs = sort_samples(features, kinds % 3, 3, names=(centres if are_telling else arbitrary * 0.1)[:3]).beliefs
    assert (beliefs.chances[kinds == 3, -1] > 0.5).float().mean() == pytest.approx(float(are_telling), abs=0.1)
    assert (beliefs.wrong[kinds < 3] < 0.5).all()
    # They are over a quarter of their class, which may be the name's fault.
    assert (beliefs.wrong < 0.95).all()


def test_the_probe_equals_ridge_regression_without_the_sample():
    generator = torch.Generator().manual_seed(0)
    points, weights = torch.randn(30, 4, generator=generator), torch.rand(30, generator=generator)
    labels = (points[:, 0] > 0).long()
    ridge, rows = OwnRidge(points.__getitem__, torch.eye(2)[labels].__getitem__, weights), torch.arange(30)
    x, y = np.c_[points, np.ones(30)], np.eye(2)[labels]

    def refitted(penalty, shift=0):
        model, others = Ridge(penalty, fit_intercept=False), ~np.eye(30, dtype=bool)
        return np.array(
            [model.fit(x[o], y[o], weights.numpy()[o]).predict(np.roll(x, shift, 0)[~o])[0] for o in others]
        )

    best = min(PENALTIES, key=lambda penalty: weights.numpy() @ ((refitted(penalty) - y) ** 2).sum(1))
    for shift in (0, 1):
        np.testing.assert_allclose(ridge.held_out(rows.roll(shift), rows), refitted(best, shift), atol=1e-4)


def test_the_noise_model_gives_its_equations_values():
    flip, p = torch.tensor([[0.9, 0.1], [0.3, 0.7]]), [0.8, 0.2]
    values = [[2.0], [0.0, 0.0], [2.0], -3.0, flip.log(), 0.25, [math.log(0.6), math.log(0.4)]]
    model = NoiseModel(*map(torch.as_tensor, values))
    joint = model.log_joint(torch.tensor(p).log().view(1, 2, 1) / 2, torch.tensor([[1.0]]), torch.tensor([1])).exp()
    outside, (a, b) = 1 / (1 + math.e), (share**0.25 for share in p)
    inside = [p[0] * 0.1 * b / (0.9 * a + 0.1 * b), p[1] * 0.7 * b / (0.3 * a + 0.7 * b)]
    assert joint[0].tolist() == pytest.approx([*((1 - outside) * value for value in inside), 0.4 * outside], rel=1e-5)


def test_the_noise_model_is_the_same_on_the_plausible_classes_alone():
    torch.manual_seed(0)
    classes = torch.rand(50, 20).argsort(1)[:, :12]
    few = 3 + 2 * torch.rand(50, 12, 1)
    every = torch.zeros(50, 20, 1).scatter(1, classes[..., None], few)
    flips = (4 * torch.eye(20) + torch.rand(20, 20)).log_softmax(1)
    values = [[2.0], torch.zeros(20), [1.0], -3.0, flips, 0.02, torch.zeros(20).log_softmax(0)]
    model, signs = NoiseModel(*map(torch.as_tensor, values)), torch.randn(50, 1)
    whole = model.posterior(every, signs, classes[:, 0])
    expected = torch.cat([whole.gather(1, classes), whole[:, -1:]], 1)
    torch.testing.assert_close(model.posterior(few, signs, classes[:, 0], classes), expected, atol=0.01, rtol=0)


def test_a_fit_that_steps_out_of_range_ends_at_its_best_point():
    value = torch.zeros(1, requires_grad=True)
    minimise(lambda: ((value - 9) ** 2).sum() * (math.nan if value > 2 else 1), [value])
    assert 0 < value <= 2


@given(st.integers(0, 999), st.sampled_from([1e-3, 0.01, 0.3]), st.sampled_from([1.0, 5.0]))
def test_labels_that_are_learnt_by_heart_give_a_finite_model(seed, spread, margin):
    torch.manual_seed(seed)
    labels = torch.randint(10, (20,))
    scores = margin * torch.eye(10)[labels] + spread * torch.randn(20, 10)
    evidence = scores[..., None], -scores.amax(1, keepdim=True), labels
    assert fit_noise(*evidence, Assumptions(0, 0.1, 0.5)).posterior(*evidence).isfinite().all()


def test_the_neighbours_are_nearly_the_exact_ones_and_the_same_each_time():
    features = torch.from_numpy(clusters([500] * 4)[0]["features"])
    points = torch.nn.functional.normalize(features)
    points = torch.nn.functional.normalize(points - points.mean(0))
    ordered = Points(features, torch.zeros(2000))
    exact, found = (points @ points.T).topk(31).indices[:, 1:], nearest(ordered).in_input_order(ordered)
    assert (found.rows[:, :, None] == exact[:, None]).any(2).float().mean() > 0.9
    assert found.rows.equal(nearest(ordered).in_input_order(ordered).rows)
    assert found.originals.equal(torch.arange(2000))


@given(st.lists(st.integers(0, 4), min_size=2, max_size=30), st.sampled_from([0.0, 1e-6, 1.0, 1e6]))
def test_any_labels_and_any_scale_give_distributions(labels, scale):
    features = scale * torch.randn(len(labels), 3, generator=torch.Generator().manual_seed(0))
    truth = sort_samples(features, torch.tensor(labels), 5).beliefs.dense(5)
    torch.testing.assert_close(truth.sum(1), torch.ones(len(labels)))
    assert not truth[:, [number for number in range(5) if number not in labels]].any()


@pytest.mark.parametrize("factor", [0.5, 1, 3])
@pytest.mark.parametrize("wrong", [0, 0.4])
def test_confidences_are_calibrated_for_the_true_classes_through_wrong_labels(factor, wrong):
    torch.manual_seed(0)
    logits = 5 * torch.randn(3000, 10)
    labels = logits.softmax(1).multinomial(1)[:, 0].where(torch.rand(3000) >= wrong, torch.randint(10, (3000,)))
    assert sharpness(logits / factor, labels) == pytest.approx(factor, rel=0.15)
