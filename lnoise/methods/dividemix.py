import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, one_hot

from lnoise.core.batch import Batch, evaluating
from lnoise.errors import require_range
from lnoise.functional.divergences import entropy, soft_cross_entropy
from lnoise.functional.losses import sample_losses, uniform_prior_penalty
from lnoise.methods.parts.mixup import draw_mixup, mix
from lnoise.methods.parts.warm_up import WarmingUp


class DivideMix(WarmingUp):
    """DivideMix (Li et al., 2020): each of two networks splits the data for the other, which trains by MixMatch.

    In an epoch each network makes one pass over its labelled set, and sits out the steps that remain.

    Paper: https://arxiv.org/abs/2002.07394

    Args:
        unlabelled_weight: lambda_u, the weight of the unlabelled images' loss.
        ramp_epochs: The epochs over which that weight rises after the warm-up.
        mixup_alpha: The parameter of mixup's Beta distribution.
        temperature: T, which sharpens the targets.
        clean_threshold: A sample is labelled if its chance of being clean is above this.
        confidence_penalty: Subtract the entropy in the warm-up, as the authors do for asymmetric noise.
        loss_epochs: Split by the mean loss of this many epochs. The authors use 5 at 90% noise.
    """

    network_count = 2

    def __init__(
        self,
        unlabelled_weight: float = 25.0,
        ramp_epochs: int = 16,
        mixup_alpha: float = 4.0,
        temperature: float = 0.5,
        clean_threshold: float = 0.5,
        confidence_penalty: bool = False,
        loss_epochs: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("ramp_epochs", ramp_epochs, 1)
        require_range("mixup_alpha", mixup_alpha, 0.001)
        require_range("temperature", temperature, 0.01)
        require_range("loss_epochs", loss_epochs, 1)
        require_range("unlabelled_weight", unlabelled_weight)
        require_range("clean_threshold", clean_threshold, 0, 1)
        self.unlabelled_weight = unlabelled_weight
        self.ramp_epochs = ramp_epochs
        self.mixup_alpha = mixup_alpha
        self.temperature = temperature
        self.clean_threshold = clean_threshold
        self.confidence_penalty = confidence_penalty
        self.loss_epochs = loss_epochs

    def on_stage_start(self) -> None:
        self.bank.allocate("losses", 2, self.loss_epochs, fill=torch.nan)
        self.bank.allocate("clean_chance", 2)
        self.bank.take("labelled_0", "labelled_1", "unlabelled_0", "unlabelled_1")

    def on_train_epoch_start(self) -> None:
        if self.warming_up:
            return
        everything = self.as_batch(self.feed.index)
        index = everything.index
        bank = self.bank
        logits = torch.stack([self.logits_of(self.feed, member) for member in self.members])
        self.observe(everything, logits.mean(0))
        for own, other in ((0, 1), (1, 0)):
            losses = sample_losses(logits[other], everything.labels)
            scaled = (losses - losses.min()) / (losses.max() - losses.min()).clamp(min=1e-12)
            bank["losses"][index, other, self.epoch % self.loss_epochs] = scaled
            bank["clean_chance"][index, own] = clean_chance(bank["losses"][index, other].nanmean(1))
            shuffled = index[torch.from_numpy(self.generator(self.epoch, own).permutation(len(index)))]
            is_labelled = bank["clean_chance"][shuffled, own] > self.clean_threshold
            bank[f"labelled_{own}"] = shuffled[is_labelled]
            bank[f"unlabelled_{own}"] = shuffled[~is_labelled]
        self.keep(everything, bank["clean_chance"][index, 0] > self.clean_threshold)

    def step(self, batch: Batch) -> Tensor:
        if self.warming_up:
            losses = [
                sample_losses(z, batch.labels) - self.confidence_penalty * entropy(z) for z in self.member_logits(batch)
            ]
            return torch.stack(losses).mean(1).sum()
        start = self.batch_number * self.feed.batch_size
        loss = torch.zeros((), device=self.device)
        for own, member in enumerate(self.members):
            labelled = self.bank[f"labelled_{own}"]
            unlabelled = self.bank[f"unlabelled_{own}"]
            rows = torch.arange(start, max(start, min(start + self.feed.batch_size, len(labelled))), device=self.device)
            if len(rows):
                unlabelled = unlabelled[rows % len(unlabelled)] if len(unlabelled) else unlabelled
                loss = loss + self.mixmatch(own, labelled[rows], unlabelled, start / len(labelled))
            else:
                self.sit_out(member)
        return loss

    def mixmatch(self, own: int, labelled: Tensor, unlabelled: Tensor, epoch_share: float) -> Tensor:
        network = self.members[own]
        other = self.members[1 - own]
        views = [self.view_of(labelled, 2 * own + number) for number in (1, 2)]
        with torch.no_grad():
            given = one_hot(views[0].labels, self.num_classes).float()
            targets = [mix(given, mean_prediction(network, views), self.bank["clean_chance"][labelled, own])] * 2
            if len(unlabelled):
                # An unlabelled image may come up again within an epoch, and its views then repeat.
                views += [self.view_of(unlabelled, 2 * own + number) for number in (1, 2)]
                with evaluating(other):
                    targets += [(mean_prediction(network, views[2:]) + mean_prediction(other, views[2:])) / 2] * 2
            sharpened = (torch.cat(targets).log() / self.temperature).softmax(1)
        images = torch.cat([view.all_images() for view in views])
        weight, partners = draw_mixup(self.rng, len(images), self.mixup_alpha, self.device)
        mixed = mix(sharpened, sharpened[partners], weight)
        logits = views[0].balanced(views[0].of(mix(images, images[partners], weight)).through(network), mixed)
        split = 2 * len(labelled)
        loss = soft_cross_entropy(logits[:split], mixed[:split]).mean() + uniform_prior_penalty(logits)
        if not len(unlabelled):
            return loss
        ramp = min(1, (self.epoch + epoch_share - self.warm_up_epochs) / self.ramp_epochs)
        return loss + self.unlabelled_weight * ramp * mse_loss(logits[split:].softmax(1), mixed[split:])


def mean_prediction(network: nn.Module, views: list[Batch]) -> Tensor:
    return torch.stack([view.through(network).softmax(1) for view in views]).mean(0)


def clean_chance(losses: Tensor) -> Tensor:
    """The posterior of the lower of two Gaussians fitted to the losses. Equal losses are all clean."""
    from sklearn.mixture import GaussianMixture  # Slow to import.

    if losses.max() == losses.min():
        return torch.ones_like(losses)
    values = losses.cpu().double().numpy()[:, None]
    with warnings.catch_warnings(action="ignore"):
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0).fit(values)
    return torch.from_numpy(mixture.predict_proba(values)[:, mixture.means_.argmin()]).to(losses)
