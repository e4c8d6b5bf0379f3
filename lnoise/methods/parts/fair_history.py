"""What a network would say of each training sample had it never seen that sample's label."""

import math

import numpy as np
import torch
from torch import Tensor

from lnoise.functional.selection import top_lead
from lnoise.methods.base import Method

ENOUGH_REFEREES = 200
RESTRAINT = 1.5
# The deviation of the top class's lead, over its mean. A strong network has a clear lead on nearly every image.
STRONG = 0.55
WEAK = 0.7


class FairHistory:
    """A running mean of each sample's logits, less what training on the sample itself has put there.

    That part is taken to be the sum of the sample's own gradients, its pull, times one number, the leak. A few samples,
    the referees, are not trained on, and the leak is what makes the others fit their labels no better than they do.
    """

    def __init__(self, method: Method) -> None:
        self.method = method
        self.bank = method.bank

    def reset(self, with_referees: bool) -> None:
        method = self.method
        bank = self.bank
        bank.allocate("history", 2, method.num_classes)
        bank.allocate("pull", method.num_classes)
        bank.allocate("views")
        bank.allocate("referee", dtype=torch.bool)
        bank["leak"] = torch.zeros((), device=method.device)
        bank["weakness"] = torch.ones((), device=method.device)
        if with_referees:
            index = method.generator(0).permutation(method.feed.index.cpu().numpy())
            labels = method.given_labels.cpu().numpy()[index]
            # Evenly from every class but the smallest, which have none to spare.
            index = index[np.argsort(labels, kind="stable")][np.bincount(labels)[np.sort(labels)] >= 10]
            bank["referee"][index[:: max(10, round(math.sqrt(len(index)) / 5))].copy()] = True

    def add(self, index: Tensor, logits: Tensor, plain: Tensor, momentum: float) -> None:
        """Only the views marked `plain` count, unless a sample has had no other."""
        bank = self.bank
        views = bank["views"][index] * (1 - plain * (1 - momentum)) + plain
        latest = torch.stack([logits - logits.mean(1, keepdim=True), bank["pull"][index]], 1)
        bank["history"][index] = bank["history"][index].lerp(latest, (plain / views).where(views > 0, 1)[:, None, None])
        bank["views"][index] = views

    def pull(self, index: Tensor, logits: Tensor, targets: Tensor, lr: float | Tensor) -> None:
        """Note a step's gradients. Adam and Muon take steps of one size however large those are."""
        gradients = targets - logits.softmax(1) * targets.sum(1, keepdim=True)
        self.bank["pull"].index_add_(0, index, gradients * (lr / (gradients.square().sum(1).mean().sqrt() + 1e-6)))

    def measure(self, index: Tensor, labels: Tensor) -> None:
        """Estimate the network's weakness and the leak anew, from these samples."""
        leads, _ = top_lead(self.logits(index)[0])
        variation = leads.std() / leads.mean()
        self.bank["weakness"] = ((variation - STRONG) / (WEAK - STRONG)).nan_to_num(1).clamp(0, 1)
        self._measure_leak(index, labels)

    def _measure_leak(self, index: Tensor, labels: Tensor) -> None:
        is_referee = self.bank["referee"][index]
        if is_referee.any():
            logit, pull = self.bank["history"][index, :, labels].T
            excess = logit[~is_referee].mean() - logit[is_referee].mean()
            # Memorising wipes out a weak network's second guesses, so undoing all of a large leak would invent noise.
            excess /= 1 + RESTRAINT * self.bank["weakness"] * (excess / logit.std()).relu()
            # Few referees can miss the leak by chance, and too little of it does more harm than too much.
            excess += 3 * logit.std() * (is_referee.sum() ** -0.5 - ENOUGH_REFEREES**-0.5).clamp(0, 0.12)
            self.bank["leak"] = (excess / pull[~is_referee].mean()).nan_to_num(0, 0, 0).clamp(min=0)

    def logits(self, index: Tensor, *further_leaks: Tensor | float) -> list[Tensor]:
        """N x C without the leak, and then without each further multiple of it."""
        logits, pull = self.bank["history"][index].unbind(1)
        return [logits - multiple * self.bank["leak"] * pull for multiple in (1, *further_leaks)]
