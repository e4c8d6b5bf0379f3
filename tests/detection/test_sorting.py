"""The audit's verdicts on features whose truth is known."""

import math

import numpy as np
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
from lnoise.detection.probe import PENALTIES, sharpness
from lnoise.detection.sorting import sort_samples
from lnoise.detection.witnesses import probe_scores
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
    assert summary["estimated_noise_rate"] == pytest.approx(wrong.mean(), abs=0.03)
    assert summary["estimated_out_of_set_rate"] == pytest.approx(outside, abs=0.04)
    mislabeled = (table["verdict"] == "mislabeled") & (truth >= 0)
    assert not flipped or (table["suggested_label"][mislabeled].astype(int) == truth[mislabeled]).mean() > 0.95


@pytest.mark.parametrize("sizes", [[300] * 2, [20] * 10, [800, 200, 50, 15, 4, 1]])
@pytest.mark.parametrize("spread", [0.6, 2.0])
def test_clean_labels_are_left_alone_even_where_classes_overlap(sizes, spread):
    content, _ = clusters(sizes, spread=spread)
    flagged = audited(content)["verdict"] != "clean"
    assert flagged.mean() < 0.02
    assert flagged[content["labels"] == len(sizes) - 1].mean() < 0.05


def test_it_finds_which_class_is_taken_for_which():
    content, _ = clusters([200] * 4)
    content["labels"][:70] = 1
    confusion = audited(content).attrs["summary"]["confusion"]
    assert confusion["1"]["0"] == pytest.approx(70, abs=3)
    assert confusion["0"] == {"0": 130}


def test_copies_of_a_wrong_image_do_not_vouch_for_one_another():
    content, _ = clusters([100] * 3, flipped=0.1)
    content["features"][:25], content["labels"][:25] = content["features"][0], 2
    assert set(audited(content)["verdict"][:25]) == {"mislabeled"}


def test_the_probe_equals_ridge_regression_without_the_sample():
    generator = torch.Generator().manual_seed(0)
    points, weights = torch.randn(30, 4, generator=generator), torch.rand(30, generator=generator)
    labels = (points[:, 0] > 0).long()
    scores = probe_scores(points, labels, weights, 2, None).numpy()
    x, y = np.c_[points, np.ones(30)], np.eye(2)[labels]

    def refitted(penalty):
        model, others = Ridge(penalty, fit_intercept=False), ~np.eye(30, dtype=bool)
        return np.array([model.fit(x[o], y[o], weights.numpy()[o]).predict(x[~o])[0] for o in others])

    best = min(map(refitted, PENALTIES), key=lambda fitted: weights.numpy() @ ((fitted - y) ** 2).sum(1))
    np.testing.assert_allclose(scores, best, atol=1e-4)


def test_the_noise_model_gives_its_equations_values():
    flip, p = torch.tensor([[0.9, 0.1], [0.3, 0.7]]), [0.8, 0.2]
    values = [[2.0], [0.0, 0.0], [2.0], -3.0, flip.log(), 0.25, [math.log(0.6), math.log(0.4)]]
    model = NoiseModel(*map(torch.as_tensor, values))
    joint = model.log_joint(torch.tensor(p).log().view(1, 2, 1) / 2, torch.tensor([[1.0]]), torch.tensor([1])).exp()
    outside, (a, b) = 1 / (1 + math.e), (share**0.25 for share in p)
    inside = [p[0] * 0.1 * b / (0.9 * a + 0.1 * b), p[1] * 0.7 * b / (0.3 * a + 0.7 * b)]
    assert joint[0].tolist() == pytest.approx([*((1 - outside) * value for value in inside), 0.4 * outside], rel=1e-5)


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
    exact, found = (points @ points.T).topk(31).indices[:, 1:], nearest(features)
    assert (found.rows[:, :, None] == exact[:, None]).any(2).float().mean() > 0.9
    assert found.rows.equal(nearest(features).rows)
    assert found.originals.equal(torch.arange(2000))


@given(st.lists(st.integers(0, 4), min_size=2, max_size=30), st.sampled_from([0.0, 1e-6, 1.0, 1e6]))
def test_any_labels_and_any_scale_give_distributions(labels, scale):
    features = scale * torch.randn(len(labels), 3, generator=torch.Generator().manual_seed(0))
    truth = sort_samples(features, torch.tensor(labels), 5)
    torch.testing.assert_close(truth.sum(1), torch.ones(len(labels)))
    assert not truth[:, [number for number in range(5) if number not in labels]].any()


@pytest.mark.parametrize("factor", [0.5, 1, 3])
@pytest.mark.parametrize("wrong", [0, 0.4])
def test_confidences_are_calibrated_for_the_true_classes_through_wrong_labels(factor, wrong):
    torch.manual_seed(0)
    logits = 5 * torch.randn(3000, 10)
    labels = logits.softmax(1).multinomial(1)[:, 0].where(torch.rand(3000) >= wrong, torch.randint(10, (3000,)))
    assert sharpness(logits / factor, labels) == pytest.approx(factor, rel=0.15)
