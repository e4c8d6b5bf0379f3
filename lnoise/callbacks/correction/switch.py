from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor, nn

from lnoise.attacks import PGD, Attack
from lnoise.callbacks.correction.perturbations import Corrections, find_corrections, whole_images
from lnoise.callbacks.phase import Phase
from lnoise.callbacks.results import RunResults
from lnoise.core import ranks, seeds
from lnoise.core.batch import Batch
from lnoise.core.defaults import FIRST_PHASE_FILE
from lnoise.core.lightning_internals import is_dev_run
from lnoise.errors import require, require_range
from lnoise.functional.losses import sample_losses
from lnoise.functional.selection import masked_mean, small_loss
from lnoise.report.sections import Section, Strip, Strips
from lnoise.storage import specs

if TYPE_CHECKING:
    from lnoise.methods.parts.small_loss import SmallLoss

AttackCallable = Callable[[nn.Module], Attack]
SHOWN_IMAGES = 12


def default_switch_epoch(method: "SmallLoss") -> int:
    length = method.timeline.lengths[-1]
    return min(max(round(0.4 * length), method.ramp_epochs, 1), length - 1)


def two_group_loss(logits: Tensor, labels: Tensor, discarded: Tensor, discard_weight: float) -> Tensor:
    """Eq. 2, from N x C logits: a weighted sum of the mean losses of the kept and of the discarded samples."""
    losses = sample_losses(logits, labels)
    return (1 - discard_weight) * masked_mean(losses, ~discarded) + discard_weight * masked_mean(losses, discarded)


class CorrectionSwitch(Phase):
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
        self.epoch = epoch
        self.discard_weight = discard_weight
        self.attack = attack
        self.repeat_every = repeat_every
        self.corrections: Corrections | None = None

    def on_fit_start(self, trainer: Trainer, method: "SmallLoss") -> None:
        _require_small_loss(self, method)
        method.bank.reserve("CorrectionSwitch", "discarded")
        length = method.timeline.lengths[-1]
        ramp = method.ramp_epochs
        if self.epoch is not None and not is_dev_run(trainer):
            require(self.epoch < length, f"correction_epoch (Tc) is {self.epoch}, past the last epoch, {length - 1}")
            require(self.epoch >= ramp, f"correction_epoch (Tc) is {self.epoch}, but ramp_epochs lasts until {ramp}")
        self._start = default_switch_epoch(method) if self.epoch is None else self.epoch
        self._make_attack = specs.factory(self.attack, "attack", specs.subclass_of(Attack)) or PGD
        # Building one now refuses bad settings before the first phase has been paid for.
        self._make_attack(method.network)

    @staticmethod
    def has_switched(method: "SmallLoss") -> bool:
        return method.fitting.has_started and "discarded" in method.bank

    def on_train_start(self, trainer: Trainer, method: "SmallLoss") -> None:
        if self.has_switched(method):
            self._take_over(method)
            return
        is_late = method.fitting.has_started and method.in_final_stage and method.epoch > self._start
        require(not is_late, f"cannot resume: the checkpoint is past correction_epoch (Tc), {self._start}")
        self.corrections = None

    def on_train_epoch_start(self, trainer: Trainer, method: "SmallLoss") -> None:
        since = method.epoch - self._start
        repeats = self.repeat_every is not None and since % self.repeat_every == 0
        if method.in_final_stage and since >= 0 and (repeats or not self.has_switched(method)):
            self._split_and_correct(trainer, method)
            self._take_over(method)

    def _split_and_correct(self, trainer: Trainer, method: "SmallLoss") -> None:
        feed = method.feed
        with seeds.seeded_torch(method.device, method.seed, seeds.ATTACK, method.epoch, ranks.rank()):
            losses = sample_losses(method.logits_of(feed), feed.labels[feed.index].to(method.device))
            discarded = feed.index[~small_loss(losses, method.drop_rate()).to(feed.index.device)]
            method.bank.put("discarded", method.bank.per_sample(dtype=torch.bool))
            method.bank["discarded"][discarded] = True
            self.corrections = None
            if len(discarded) and method.corrects_images:
                show = trainer.progress_bar_callback is not None and trainer.is_global_zero
                self.corrections = find_corrections(
                    method.network, feed, discarded, self._make_attack, method.builder.autocast_to, show
                )

    def _take_over(self, method: "SmallLoss") -> None:
        if self.corrections is not None:
            self.corrections = self.corrections.to(method.device)
        method.fitting.takeover = partial(self._step, method)

    def _step(self, method: "SmallLoss", batch: Batch) -> Tensor:
        discarded = method.bank["discarded"][batch.index]
        if self.corrections is not None:
            own = ranks.own(batch.index)
            boxes = method.feed.boxes(own, (method.current_epoch, 0))
            batch = replace(batch, images=self.corrections.apply(batch.images, own, boxes))
        logits = torch.stack([batch.through(member) for member in method.members])
        # A corrected image looks clean, which must not clear it in the table of label issues.
        method.observe(batch, logits.mean(0), weights=~discarded)
        method.keep(batch, ~discarded)
        return torch.stack([two_group_loss(own, batch.labels, discarded, self.discard_weight) for own in logits]).sum()

    def report_sections(self, method: "SmallLoss") -> list[Section]:
        if self.corrections is None or method.feed.stand_ins is not None:
            return []
        feed = method.feed
        index = self.corrections.row_of.nonzero()[:, 0]
        index = index[:: -(-len(index) // SHOWN_IMAGES)].to(feed.index.device)
        originals = whole_images(feed, index, is_augmented=feed.boxes(index) is not None)
        corrected = self.corrections.apply(originals, index, None)
        strips = [
            Strip(method.classes[label], {"before": before, "after": after, "the change": _amplified(after - before)})
            for label, before, after in zip(feed.labels[index].tolist(), originals, corrected, strict=True)
        ]
        return [Strips("corrections", "Corrected images", "before, after, and the change amplified", strips)]

    def state_dict(self) -> dict[str, Any]:
        return vars(self.corrections) if self.corrections else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.corrections = Corrections(**state_dict)


class FirstPhaseCheckpoint(Checkpoint):
    """Writes `first_phase.ckpt` where InsCorr would by default leave a small-loss method.

    `MInsCorr` can resume from MentorNet's, and `SInsCorr` and `Mix` from S2E's, so the first phase is trained once.
    """

    def on_fit_start(self, trainer: Trainer, method: "SmallLoss") -> None:
        _require_small_loss(self, method)

    def on_train_epoch_end(self, trainer: Trainer, method: "SmallLoss") -> None:
        if method.in_final_stage and method.epoch + 1 == default_switch_epoch(method):
            trainer.save_checkpoint(RunResults.of(trainer).folder / FIRST_PHASE_FILE, weights_only=False)


def _require_small_loss(callback: object, method: object) -> None:
    message = f"{type(callback).__name__} needs a small-loss method, not {type(method).__name__}"
    require(hasattr(method, "corrects_images"), message)


def _amplified(change: Tensor) -> Tensor:
    return 0.5 + change / (2 * change.abs().max() + 1e-6)
