"""Fitting a small model, to a sample of the rows where there are many."""

import math
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

FIT_STEPS = 50
OUT_OF_RANGE = 1e12


def evenly(count: int, limit: int) -> Tensor:
    """Up to `limit` of `count` rows, in a fixed random choice."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:limit]


def minimise(loss: Callable[[], Tensor], values: list[Tensor]) -> None:
    """L-BFGS. On a flat loss its line search can step out of range; the fit then ends at the best point so far."""
    optimizer = torch.optim.LBFGS(values, max_iter=FIT_STEPS, history_size=20, line_search_fn="strong_wolfe")
    lowest = math.inf
    best = parameters_to_vector(values).detach()

    def evaluate() -> Tensor:
        nonlocal lowest, best
        optimizer.zero_grad()
        total = loss()
        total.backward()
        slope = parameters_to_vector([value.grad for value in values]).norm()  # type: ignore[misc]
        if not total.abs() + slope < OUT_OF_RANGE:
            raise FloatingPointError
        if total < lowest:
            lowest = total.item()
            best = parameters_to_vector(values).detach()
        return total.detach()

    with suppress(FloatingPointError):
        optimizer.step(evaluate)
    vector_to_parameters(best, values)
