import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lnoise.errors import InputError, require, require_range
from lnoise.functional.schedules import S2E_MARGIN, S2E_SCALES, default_ramp_epochs, s2e_drop_rate, s2e_gaps, s2e_update
from lnoise.functional.wrong_share import wrong_share
from lnoise.methods.parts.small_loss import SmallLoss

# A guided candidate is the nearest of this many draws, and may win if it is this close to the nearest candidate.
GUIDED_DRAWS = 2048
GUIDED_TOLERANCE = 0.02


class S2E(SmallLoss):
    """Search to Exploit (Yao et al., 2020): search for the drop schedule, then train with the best one.

    Each candidate trains from fresh weights and is scored on the noisy validation split. The published budget is 10
    rounds of 6 candidates, each as long as the final training.

    A shorter trial ends before wrong samples do harm, so its score favours dropping nothing. The search is then
    guided: the trials' networks estimate the share of wrong samples, and candidates have to drop about that share.

    Paper: https://arxiv.org/abs/1911.02377

    Args:
        rounds: M, the number of updates of the distribution that candidates are drawn from.
        candidates: K, the number of candidates in a round.
        trial_epochs: The length of a candidate's training. By default an eighth of the run, and at least 3.
        schedule: Skip the search and use this: an earlier search's run folder, its summary.json, or its 12 numbers.
        networks: 1 for self-teaching, or 2 for Co-teaching, as in the authors' code.
    """

    replayable = True

    def __init__(
        self,
        rounds: int = 3,
        candidates: int = 4,
        trial_epochs: int | None = None,
        schedule: list[float] | Path | None = None,
        networks: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("rounds", rounds, 1)
        require_range("candidates", candidates, 1)
        require_range("trial_epochs", trial_epochs, 1)
        require_range("networks", networks, 1, 2)
        self.rounds = rounds
        self.candidates = candidates
        self.trial_epochs = trial_epochs
        self.network_count = networks
        # The numbers go into the checkpoint, so it does not depend on the earlier run's folder.
        self.given_schedule = self.hparams["schedule"] = None if schedule is None else _read_schedule(schedule)
        self._current: tuple[int, list[float]] | None = None

    def earlier_stages(self, epochs: int) -> list[int]:
        if self.given_schedule is not None:
            return []
        require(
            self.fitting.validation_feed,
            "S2E's search needs a validation split: set val_fraction above 0, or a schedule",
        )
        return [self.trial_epochs or max(3, round(epochs / 8))] * (self.rounds * self.candidates)

    @property
    def schedule(self) -> list[float]:
        """The twelve numbers of this stage's schedule."""
        if self.given_schedule is not None:
            return self.given_schedule
        if self._current is None or self._current[0] != self.stage:
            trial = self._best_trial() if self.in_final_stage else self.stage
            self._current = self.stage, self.bank["trial_schedules"][trial].tolist()
        return self._current[1]

    def _best_trial(self) -> Tensor:
        accuracies = self.bank["trial_accuracies"]
        if self._has_estimate:
            gaps = self.bank["trial_gaps"]
            accuracies = accuracies.where(gaps <= gaps.min() + GUIDED_TOLERANCE, -1)
        return accuracies.argmax()

    @property
    def _is_guided(self) -> bool:
        return self.timeline.lengths[0] < self.timeline.lengths[-1]

    @property
    def _has_estimate(self) -> bool:
        """Whether a guided trial has ended."""
        return "wrong_share" in self.bank

    @property
    def _wrong_share(self) -> float:
        return float(self.bank["wrong_share"]) if self._has_estimate else 0

    def _gaps(self, schedules: np.ndarray) -> np.ndarray:
        epochs = self.timeline.lengths[-1]
        return s2e_gaps(schedules, self._wrong_share, default_ramp_epochs(epochs), epochs)

    def drop_rate(self) -> float:
        return s2e_drop_rate(tuple(self.schedule), self.epoch / self.epochs)

    def on_stage_start(self) -> None:
        if self.in_final_stage:
            return
        bank = self.bank
        trials = self.rounds * self.candidates
        if self.stage == 0:
            bank["beta_shapes"] = torch.ones(len(S2E_SCALES), 2, dtype=torch.float64)
            bank["trial_schedules"] = torch.zeros(trials, len(S2E_SCALES), dtype=torch.float64)
            bank["trial_accuracies"] = torch.full((trials,), -1.0)
        elif self.stage % self.candidates == 0:
            last_round = slice(self.stage - self.candidates, self.stage)
            best = bank["trial_schedules"][last_round][bank["trial_accuracies"][last_round].argmax()]
            bank["beta_shapes"] = torch.from_numpy(s2e_update(bank["beta_shapes"].cpu().numpy(), best.cpu().numpy()))
        size = GUIDED_DRAWS if self._is_guided else 1, len(S2E_SCALES)
        a, b = bank["beta_shapes"].cpu().numpy().T
        drawn = np.clip(self.generator(self.stage).beta(a, b, size), S2E_MARGIN, 1 - S2E_MARGIN)
        bank["trial_schedules"][self.stage] = torch.from_numpy(drawn[self._gaps(drawn).argmin()])
        self._current = None

    def on_stage_end(self) -> None:
        if self.in_final_stage:
            return
        bank = self.bank
        feed = self.fitting.validation_feed
        assert feed is not None
        logits = self.logits_of(feed)
        bank["trial_accuracies"][self.stage] = self.evaluation.scores_of(logits, feed).summary("val")["val_accuracy"]
        if self._is_guided:
            # Together the trials' networks rank the classes better than any one of them.
            bank["trial_logits"] = logits + bank.get("trial_logits", 0)
            bank["wrong_share"] = wrong_share(bank["trial_logits"], feed.labels[feed.index].to(self.device))
            bank["trial_gaps"] = torch.from_numpy(self._gaps(bank["trial_schedules"].cpu().numpy())).float()

    def findings(self) -> dict[str, Any]:
        trials = self.bank["trial_accuracies"].tolist() if self.given_schedule is None else []
        guide = {"assumed_noise_rate": self._wrong_share} if self._has_estimate else {}
        return {"schedule": self.schedule, "trial_accuracies": trials, **guide}


def _read_schedule(source: list[float] | Path | str) -> list[float]:
    if isinstance(source, str | Path):
        path = Path(source) / "summary.json" if Path(source).is_dir() else Path(source)
        try:
            source = list(json.loads(path.read_bytes())["schedule"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not the summary.json of a finished S2E run") from error
    valid = len(source) == len(S2E_SCALES) and all(0 < number < 1 for number in source)
    require(valid, f"a schedule is {len(S2E_SCALES)} numbers, each between 0 and 1")
    return [float(number) for number in source]
