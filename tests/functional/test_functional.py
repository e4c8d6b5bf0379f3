import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import beta

from lnoise.callbacks.correction.switch import two_group_loss
from lnoise.functional.divergences import entropy, jensen_shannon
from lnoise.functional.schedules import linear_drop_rate, s2e_drop_rate, s2e_update
from lnoise.functional.selection import masked_mean, moments, small_loss, spread_threshold
from lnoise.functional.warp import warp
from lnoise.functional.wrong_share import wrong_share

logit_rows = st.lists(st.floats(-500, 500), min_size=3, max_size=3).map(torch.tensor)


def test_jensen_shannon_is_in_bits():
    assert jensen_shannon(torch.tensor([1.0, 0]), torch.tensor([0.5, 0.5])) == pytest.approx(0.311278, abs=1e-6)


@given(logit_rows, logit_rows)
def test_divergences_match_scipy_even_when_saturated(first, second):
    p, q = first.double().softmax(0), second.double().softmax(0)
    assert jensen_shannon(p, q) == pytest.approx(np.nan_to_num(jensenshannon(p, q, base=2) ** 2), abs=1e-5)
    assert 0 <= entropy(first.bfloat16()) <= math.log(3) + 1e-6


@given(st.lists(st.floats(0, 9, width=32), min_size=1, max_size=40), st.integers(0, 100))
def test_small_loss_keeps_the_smallest_and_never_none(losses, percent):
    kept = small_loss(torch.tensor(losses), percent / 100)
    count = max(1, (100 - percent) * len(losses) // 100)
    assert sorted(torch.tensor(losses)[kept].tolist()) == sorted(losses)[:count]


def test_an_empty_selection_has_zero_loss_and_gradient():
    values = torch.tensor([1.0, math.inf], requires_grad=True)
    mean = masked_mean(values, torch.tensor([False, False]))
    mean.backward()
    assert mean == 0
    assert not values.grad.any()


def test_the_threshold_skips_unseen_samples():
    assert spread_threshold(moments(torch.tensor([1.0, math.nan, 2, 3])), 0.5) == pytest.approx(2.5)
    assert spread_threshold(moments(torch.tensor([1.0, math.nan])), 0.5) > 1e30


def test_each_group_is_averaged_by_itself():
    logits = torch.tensor([[0.5, 0.5], [0.25, 0.75], [0.1, 0.9]]).log()
    loss = two_group_loss(logits, torch.zeros(3).long(), torch.tensor([False, False, True]), 0.1)
    assert loss == pytest.approx(0.9 * (math.log(2) + math.log(4)) / 2 + 0.1 * math.log(10))


def test_drop_schedules():
    assert [linear_drop_rate(epoch, 0.4, 10) for epoch in (0, 5, 10, 99)] == [0, 0.2, 0.4, 0.4]
    rates = [s2e_drop_rate((0.5,) * 12, epoch / 200) for epoch in (0, 1, 10, 100, 199)]
    assert rates == pytest.approx([0, 0.1719, 0.4409, 0.5364, 0.4259], abs=5e-5)


@given(st.lists(st.floats(1e-6, 1 - 1e-6), min_size=12, max_size=12), st.floats(0, 1))
def test_every_s2e_schedule_is_a_valid_rate(schedule, progress):
    assert 0 <= s2e_drop_rate(tuple(schedule), progress) <= 0.99


def test_the_search_takes_the_newton_step_of_the_beta_density():
    rng = np.random.default_rng(0)
    shapes, best = rng.uniform(2, 4, (12, 2)), rng.uniform(0.1, 0.9, 12)

    def density(flat):
        return torch.distributions.Beta(*flat.view(12, 2).T).log_prob(torch.from_numpy(best)).sum().exp()

    start = torch.from_numpy(shapes).flatten()
    step = torch.linalg.solve(torch.func.hessian(density)(start), torch.func.grad(density)(start))
    updated = s2e_update(shapes, best)
    assert updated.ravel() == pytest.approx((start + step).clamp(min=1).numpy())
    assert beta.logpdf(best, *updated.T).sum() > beta.logpdf(best, *shapes.T).sum()


def test_warp_shifts_and_mirrors_whole_pixels():
    image = torch.arange(1.0, 9).view(1, 1, 2, 4)
    assert warp(image, torch.tensor([[1.25, 0, 0.25, 1]]), (2, 4)).tolist() == [[[[0, 4, 3, 2], [0, 8, 7, 6]]]]


@given(st.integers(2, 100), st.floats(0, 0.8), st.floats(0, 3))
def test_the_wrong_share_is_found_by_a_weak_network_that_favours_a_class(classes, rate, favour):
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=20_000)
    logits = rng.standard_normal((len(truth), classes)) + 3 * np.eye(classes)[truth] + favour * np.eye(classes)[0]
    labels = np.where(rng.random(len(truth)) < rate, rng.integers(classes, size=len(truth)), truth)
    found = wrong_share(torch.from_numpy(logits), torch.from_numpy(labels))
    assert found == pytest.approx((labels != truth).mean(), abs=0.04)
