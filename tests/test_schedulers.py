import math

import pytest
import torch

import lnoise


def rates(kind, epochs, at, **kwargs):
    optimizer = torch.optim.Adam([torch.zeros(1)], lr=1.0)
    schedule = kind(optimizer, **kwargs)
    return [schedule.seek(epoch, epochs) or dict(optimizer.param_groups[0]) for epoch in at]


def test_the_adam_recipe():
    groups = rates(lnoise.LinearDecay, 200, [0, 79, 80, 140, 199], decay_beta1=0.1)
    assert [group["lr"] for group in groups] == pytest.approx([1, 1, 1, 0.5, 1 / 120])
    assert [group["betas"][0] for group in groups] == [0.9, 0.9, 0.1, 0.1, 0.1]


def test_grips_web_schedule():
    expected = [0.2, 0.8, 1, 0.5, (1 + math.cos(math.pi * 95 / 96)) / 2]
    assert [group["lr"] for group in rates(lnoise.WarmCosine, 100, [0, 3, 4, 52, 99])] == pytest.approx(expected)


def test_steps():
    groups = rates(lnoise.StepDecay, 120, [39, 40, 80], milestones=[1 / 3, 2 / 3])
    assert [group["lr"] for group in groups] == pytest.approx([1, 0.1, 0.01])


def test_in_a_loop_of_ones_own_a_schedule_steps_once_it_knows_the_length():
    optimizer = torch.optim.Adam([torch.zeros(1)], lr=1.0)
    schedule = lnoise.LinearDecay(optimizer, hold=0.2)
    with pytest.raises(lnoise.InputError, match=r"seek\(0, epochs\)"):
        schedule.step()
    schedule.seek(0, 5)
    assert [schedule.step() or optimizer.param_groups[0]["lr"] for _ in range(4)] == pytest.approx([1, 0.75, 0.5, 0.25])
