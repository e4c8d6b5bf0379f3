"""Arguments out of range are refused, by every class that takes them."""

import inspect
from types import UnionType
from typing import Union, get_args, get_origin, get_type_hints

import numpy as np
import pytest
import torch

import lnoise
from lnoise import schedulers
from lnoise.data import noise
from tests.helpers import METHODS, data, fit, method

KINDS = [*METHODS, *schedulers.__all__, "PGD", "CorrectionSwitch", "SoftLabelEMA", "WarmUp", "RunResults"]
KINDS += [name for name in noise.__all__ if name != "Noise"]
SHARES = ("rate", "share", "momentum", "decay", "fraction", "smoothing")


def numbers_of(kind):
    """Its numeric parameters, with those of its base classes."""
    functions = [
        vars(base)["__init__"]
        for base in kind.__mro__
        if base.__module__.startswith("lnoise") and "__init__" in vars(base)
    ]
    hints = {name: hint for function in functions for name, hint in get_type_hints(function).items()}
    choices = {
        name: get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint] for name, hint in hints.items()
    }
    return [name for name, kinds in choices.items() if int in kinds or float in kinds]


def make(kind, **arguments):
    needed = {
        "optimizer": torch.optim.Adam([torch.zeros(1)]),
        "predict": torch.nn.Identity(),
        "rate": 0.2,
        "path": "images.npz",
    }
    parameters = inspect.signature(kind).parameters.values()
    return kind(**{p.name: needed[p.name] for p in parameters if p.default is p.empty and p.name in needed} | arguments)


@pytest.mark.parametrize("name", KINDS)
def test_negative_numbers_and_shares_above_one_are_refused(name):
    kind = getattr(lnoise, name)
    make(kind)
    for parameter in numbers_of(kind):
        for value in (-3, float("nan"), *[5] * parameter.endswith(SHARES)):
            with pytest.raises(lnoise.InputError, match=parameter):
                make(kind, **{parameter: value})


def test_noise_that_does_not_state_its_rate_has_it_asked_for():
    class Shifted(noise.Noise):
        def apply(self, corpus, rng):
            corpus.labels = np.where(rng.random(len(corpus.labels)) < 0.3, (corpus.labels + 1) % 3, corpus.labels)

    class Stated(Shifted):
        def apply(self, corpus, rng):
            super().apply(corpus, rng)
            corpus.expect(0.3)

    with pytest.raises(lnoise.InputError, match=r"needs --model\.noise_rate"):
        fit(method("CoTeaching", noise_rate=None), data(noise=[lnoise.Symmetric(0.1), Shifted()]))
    assert fit(method("CoTeaching", noise_rate=None), data(noise=Stated())).results.summary["assumed_noise_rate"] == 0.3
