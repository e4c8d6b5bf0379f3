from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from lnoise import ranks, seeds, specs
from lnoise.attacks import PGD, Attack
from lnoise.batch import Batch
from lnoise.corrections import WHOLE_IMAGE, Corrections, find_corrections
from lnoise.errors import require, require_range
from lnoise.functional.losses import sample_losses, two_group_loss
from lnoise.functional.selection import small_loss

AttackCallable = Callable[[nn.Module], Attack]


def default_switch_epoch(method: Any) -> int:
    length = method.timeline.lengths[-1]
    return min(max(round(0.4 * length), getattr(method, "ramp_epochs", 0), 1), length - 1)


class CorrectionSwitch(Callback):
    """InsCorr's second phase, on top of any small-loss method.

    At epoch T_c it splits the training set by loss and perturbs the discarded images towards their given labels. From
    then on the method's networks train on both groups, with no further selection.

    Args:
        epoch: T_c, counted from 0 in the final stage. By default 40% into the run.
        discard_weight: The weight of the discarded samples' mean loss; the kept samples get the rest.
        attack: A class or function that takes a network and has advertorch's `perturb(x, y)`. By default PGD.
        repeat_every: Split and attack again after this many epochs, always from the original images.
    """

    def __init__(
        self,
        epoch: int | None = None,
        discard_weight: float = 0.1,
        attack: AttackCallable | None = None,
        repeat_every: int | None = None,
    ) -> None:
        require_range("correction_epoch", epoch)
        require_range("discard_weight", discard_weight, 0, 1)
        require_range("repeat_every", repeat_every, 1)
        self.epoch, self.discard_weight, self.attack, self.repeat_every = epoch, discard_weight, attack, repeat_every
        self.corrections: Corrections | None = None

    def on_fit_start(self, trainer: Any, method: Any) -> None:
        require(
            hasattr(method, "drop_rate"), f"CorrectionSwitch needs a small-loss method, not {type(method).__name__}"
        )
        length, ramp = method.timeline.lengths[-1], getattr(method, "ramp_epochs", 0)
        if self.epoch is not None and not trainer.fast_dev_run:
            require(self.epoch < length, f"correction_epoch (Tc) is {self.epoch}, past the last epoch, {length - 1}")
            require(self.epoch >= ramp, f"correction_epoch (Tc) is {self.epoch}, but ramp_epochs lasts until {ramp}")
        self._start = default_switch_epoch(method) if self.epoch is None else self.epoch
        self._make_attack = specs.factory(self.attack, "attack", specs.subclass_of(Attack)) or PGD
        # Building one now refuses bad settings before the first phase has been paid for.
        self._make_attack(method.network)

    def on_train_start(self, trainer: Trainer, method: Any) -> None:
        if method.started_stage is None or "discarded" not in method.bank:
            is_late = method.started_stage is not None and method.in_final_stage and method.epoch > self._start
            require(not is_late, f"cannot resume: the checkpoint is past correction_epoch (Tc), {self._start}")
            self.corrections = None
        else:
            self._take_over(method)

    def on_train_epoch_start(self, trainer: Trainer, method: Any) -> None:
        since = method.epoch - self._start
        repeats = self.repeat_every is not None and since % self.repeat_every == 0
        if method.in_final_stage and since >= 0 and ("discarded" not in method.bank or repeats):
            self._split_and_correct(trainer, method)
            self._take_over(method)

    def _split_and_correct(self, trainer: Trainer, method: Any) -> None:
        feed = method.feed
        with seeds.seeded_torch(method.device, method.seed, seeds.ATTACK, method.epoch, ranks.rank()):
            losses = sample_losses(method.logits_of(feed), feed.labels[feed.index].to(method.device))
            discarded = feed.index[~small_loss(losses, method.drop_rate()).to(feed.index.device)]
            method.bank.allocate("discarded", dtype=torch.bool)
            method.bank["discarded"][discarded] = True
            self.corrections = None
            if len(discarded) and getattr(method, "corrects_images", True):
                show = trainer.progress_bar_callback is not None and trainer.is_global_zero
                self.corrections = find_corrections(
                    method.network, feed, discarded, self._make_attack, method.autocast_to, show
                )

    def _take_over(self, method: Any) -> None:
        self.corrections = self.corrections and self.corrections.to(method.device)
        method.takeover = partial(self._step, method)

    def _step(self, method: Any, batch: Batch) -> Tensor:
        discarded, belief = method.bank["discarded"][batch.index], method.bank["belief"][batch.index]
        if self.corrections is not None:
            own = ranks.own(batch.index)
            boxes = method.feed.boxes(own, (method.current_epoch, 0))
            batch = replace(batch, images=self.corrections.apply(batch.images, own, boxes))
        logits = method.member_logits(batch)
        # A corrected image looks clean, which must not clear it in the table of label issues.
        method.bank["belief"][batch.index] = torch.where(discarded[:, None], belief, method.bank["belief"][batch.index])
        method.keep(batch, ~discarded)
        return torch.stack([two_group_loss(own, batch.labels, discarded, self.discard_weight) for own in logits]).sum()

    def examples(self, method: Any, count: int = 12) -> list[tuple[str, Tensor, Tensor]]:
        """Some corrected images: the label of each, and its pixels before and after."""
        if self.corrections is None:
            return []
        feed = method.feed
        index = self.corrections.row_of.nonzero()[:, 0]
        index = index[:: -(-len(index) // count)].to(feed.index.device)
        before = feed.read(index, None if feed.boxes(index) is None else WHOLE_IMAGE.expand(len(index), 4))
        images = (
            pixels[:, :3].expand(-1, 3, -1, -1) for pixels in (before, self.corrections.apply(before, index, None))
        )
        return list(zip((method.classes[label] for label in feed.labels[index].tolist()), *images, strict=True))

    def state_dict(self) -> dict[str, Any]:
        return vars(self.corrections) if self.corrections else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.corrections = Corrections(**state_dict)
