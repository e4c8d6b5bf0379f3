from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, one_hot

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.divergences import entropy, soft_cross_entropy
from lnoise.functional.losses import safe_smoothing, smoothed_labels
from lnoise.functional.selection import keep_count, ranks_of
from lnoise.methods.parts.mixup import mix
from lnoise.methods.parts.warm_up import WarmingUp
from lnoise.networks.features import LogitsAndFeatures
from lnoise.networks.heads import EmbeddingHead, head_of, replace_head


class CoLDL(WarmingUp):
    """Co-LDL (Sun et al., 2022): two networks pick each other's clean samples and learn labels for the rest.

    Paper: https://doi.org/10.1109/TMM.2021.3116430

    Args:
        smoothing: epsilon, the share of a label that goes to the other classes. By default 0.5, less below ten classes.
        first_drop_rate: The share of a batch that is unclean after the warm-up.
        last_drop_rate: The same in the last epoch.
        mixup_weight: The weight of L_2, the loss of unclean images mixed with clean ones, beside L_1.
        label_weight: The weight of L_3, which ties the clean samples' distributions to their labels. L_1 gets the rest.
        embedding_weight: The weight of L_4, which aligns each network's logits with the other's embedding.
        label_lr: The step size of the label distributions' logits.
    """

    network_count = 2

    def __init__(
        self,
        smoothing: float | None = None,
        first_drop_rate: float = 0.25,
        last_drop_rate: float = 0.5,
        mixup_weight: float = 0.3,
        label_weight: float = 0.1,
        embedding_weight: float = 0.1,
        label_lr: float = 200.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("smoothing", smoothing, 0, 1)
        require_range("first_drop_rate", first_drop_rate, 0, 1)
        require_range("last_drop_rate", last_drop_rate, 0, 1)
        require_range("mixup_weight", mixup_weight)
        require_range("label_weight", label_weight, 0, 1)
        require_range("embedding_weight", embedding_weight)
        require_range("label_lr", label_lr)
        self.smoothing = smoothing
        self.drop_rates = (first_drop_rate, last_drop_rate)
        self.label_lr = label_lr
        self.mixup_weight = mixup_weight
        self.label_weight = label_weight
        self.embedding_weight = embedding_weight

    def adapt_network(self, network: nn.Module) -> None:
        replace_head(network, EmbeddingHead)

    def on_stage_start(self) -> None:
        self.bank["label_logits"] = 10.0 * one_hot(self.given_labels, self.num_classes)[:, None].repeat(1, 2, 1)

    def step(self, batch: Batch) -> Tensor:
        views = batch, self.view_of(batch.index, 1)
        outputs = [view.through(_with_embedding(member)) for view, member in zip(views, self.members, strict=True)]
        logits, embeddings = LogitsAndFeatures.split(torch.stack(outputs), self.num_classes)
        self.observe(batch, logits.mean(0))
        smoothing = safe_smoothing(0.5, self.num_classes) if self.smoothing is None else self.smoothing
        targets = smoothed_labels(batch.labels, self.num_classes, smoothing)
        fits = soft_cross_entropy(logits, targets)
        if self.warming_up:
            return fits.mean(1).sum()

        first, last = self.drop_rates
        count = keep_count(len(batch), first + (last - first) * self.progress_after_warm_up)
        label_logits = self.bank["label_logits"][batch.index].requires_grad_()
        loss = logits.new_zeros(())
        for own, other in ((0, 1), (1, 0)):
            order = fits[other].argsort(stable=True)
            clean = order[:count]
            distributions = label_logits[:, own]
            mixed = self.mixup_loss(self.members[own], views[own], distributions.softmax(1), clean, order[count:])
            fit = (fits[own] + entropy(logits[own]))[clean].mean() + self.mixup_weight * mixed
            tie = soft_cross_entropy(distributions, targets)[clean].mean()
            alignment = (2 - 2 * cosine_similarity(logits[own], embeddings[other].detach())).mean()
            loss = loss + (1 - self.label_weight) * fit + self.label_weight * tie + self.embedding_weight * alignment
        self.keep(batch, ranks_of(fits[1]) < count)
        (gradient,) = torch.autograd.grad(loss, label_logits, retain_graph=True)
        self.bank["label_logits"][batch.index] -= self.label_lr * gradient
        return loss

    def mixup_loss(
        self, network: nn.Module, view: Batch, distributions: Tensor, clean: Tensor, unclean: Tensor
    ) -> Tensor:
        """L_2: KL(prediction || distribution) for each unclean sample mixed with a random clean one."""
        if not len(unclean):
            return distributions.new_zeros(())
        partners = clean[torch.from_numpy(self.rng.integers(len(clean), size=len(unclean)))]
        weights = torch.from_numpy(self.rng.beta(0.4, 0.4, len(unclean))).float().to(self.device)
        images = view.all_images()
        logits = view.of(mix(images[unclean], images[partners], weights)).through(network)
        targets = mix(distributions[unclean], distributions[partners], weights)
        logits = view.balanced(logits, targets)
        log_targets = targets.clamp(min=1e-12).log()
        return (-entropy(logits) - (logits.softmax(1) * log_targets).sum(1)).mean()


def _with_embedding(network: nn.Module) -> nn.Module:
    return LogitsAndFeatures(network, head_of(network).get_submodule("classify"))
