"""Drop schedules, and S2E's search over them."""

from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, polygamma

S2E_SCALES = (1, 1, 0.5, 1, 0.5, 2, 0.5, 1, 1, 0.5, 0.5, 2)
S2E_EPOCHS = 200
S2E_MARGIN = 1e-6


def share_of(epochs: int, share: float) -> int:
    """In whole epochs, and at least one."""
    return max(1, round(share * epochs))


def default_ramp_epochs(epochs: int) -> int:
    """T_k: a quarter of the run, up to the published 10."""
    return min(10, share_of(epochs, 0.25))


def linear_drop_rate(epoch: int, noise_rate: float, ramp_epochs: int) -> float:
    """D(e) = r min(e / T_k, 1)."""
    return noise_rate * (epoch / ramp_epochs if epoch < ramp_epochs else 1.0)


# Every step of an epoch asks for the same.
@lru_cache(maxsize=1)
def s2e_drop_rate(schedule: tuple[float, ...], progress: float) -> float:
    """D for twelve numbers in (0, 1), at a share of the run. Its rate constants are those of a 200-epoch run."""
    return float(_s2e_drop_rates(np.array([schedule]), np.array([progress]))[0, 0])


def _s2e_drop_rates(schedules: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """A row for each schedule, and a column for each share of the run."""
    x = (schedules * S2E_SCALES).T[..., None]
    t = S2E_EPOCHS * progress
    rising = (
        x[0] * (1 - np.exp(-x[2] * t ** x[1]))
        + (1 - x[0]) * x[7] * (1 - (1 + x[4] * t) ** -x[3])
        + (1 - x[0]) * (1 - x[7]) * (1 - np.log1p(x[8]) / np.log1p(x[8] + x[9] * t))
    )
    falling = x[6] * progress ** x[5] + x[10] * np.log1p(t ** x[11]) / np.log1p(S2E_EPOCHS ** x[11])
    return np.clip(rising - falling, 0.0, 0.99)


def s2e_gaps(schedules: np.ndarray, noise_rate: float, ramp_epochs: int, epochs: int) -> np.ndarray:
    """Each schedule's root mean square distance, over a run, from the linear one for this noise rate."""
    linear = [linear_drop_rate(epoch, noise_rate, ramp_epochs) for epoch in range(epochs)]
    return np.sqrt(np.square(_s2e_drop_rates(schedules, np.arange(epochs) / epochs) - linear).mean(1))


def s2e_update(shapes: np.ndarray, best: np.ndarray) -> np.ndarray:
    """One Newton step of the Beta parameters `shapes` (12 x 2) towards the best candidate of a round.

    With score g and Fisher matrix F, the step is (g g' - F)^-1 g = F^-1 g / (q - 1), where q = g' F^-1 g.
    """
    total = shapes.sum(1, keepdims=True)
    score = (np.log(np.stack([best, 1 - best], axis=1)) + digamma(total) - digamma(shapes)).ravel()
    fisher = block_diag(*(np.diag(polygamma(1, pair)) - polygamma(1, pair.sum()) for pair in shapes))
    natural = np.linalg.solve(fisher, score)
    q = score @ natural
    return shapes if q <= 1 else np.maximum(1, shapes + natural.reshape(-1, 2) / (q - 1))
