from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, one_hot
from torch.optim.adam import adam

from lnoise.core import ranks, seeds
from lnoise.core.batch import Batch, evaluating, forward
from lnoise.errors import require_range
from lnoise.functional.divergences import soft_cross_entropy
from lnoise.functional.losses import sample_losses
from lnoise.methods.parts.mixup import draw_mixup, mix
from lnoise.methods.parts.teacher import Teacher, WithWeights
from lnoise.methods.parts.warm_up import WarmingUp

HIDDEN = 100
GROUPS = 3
META_PER_CLASS = 10
WEIGHT_NET_SIZES = [HIDDEN, HIDDEN, GROUPS * HIDDEN, GROUPS]


class CMWNet(WarmingUp):
    """CMW-Net-SL (Shu et al., 2023): a small meta-learnt network weighs each label against a teacher's pseudo-label.

    The meta set is each class's lowest-loss samples, so no clean data is needed.

    Paper: https://arxiv.org/abs/2202.05613

    Args:
        meta_every: The number of batches from one update of the weight net to the next.
        meta_lr: The weight net's learning rate, with Adam.
        teacher_decay: The share of the teacher's weights that carries over in each step.
    """

    def __init__(
        self, meta_every: int = 10, meta_lr: float = 1e-4, teacher_decay: float = 0.997, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_range("meta_every", meta_every, 1)
        require_range("meta_lr", meta_lr)
        self.meta_every = meta_every
        self.meta_lr = meta_lr
        self.teacher = Teacher(self, teacher_decay)

    def on_stage_start(self) -> None:
        # PyTorch's own initialisation: uniform within one over the root of a layer's inputs.
        bounds = np.repeat([1, 1, HIDDEN**-0.5, HIDDEN**-0.5], WEIGHT_NET_SIZES)
        self.bank["weight_net"] = torch.from_numpy(self.generator().uniform(-bounds, bounds)).float().to(self.device)
        self.bank["weight_net_moments"] = self.bank["weight_net"].new_zeros(2, len(bounds))
        self.bank["meta_steps"] = torch.zeros((), device=self.device)
        sizes = self.as_batch(self.feed.index).labels.bincount(minlength=self.num_classes)
        self.bank["class_groups"] = size_groups(sizes)
        self.bank.take("meta_set")

    def on_train_epoch_start(self) -> None:
        if not self.warming_up:
            ranks.share_buffers(self.network)
            everything = self.as_batch(self.feed.index)
            losses = sample_losses(self.logits_of(self.feed, self.teacher.network), everything.labels)
            order = losses.argsort(stable=True)
            index = everything.index[order]
            labels = everything.labels[order]
            self.bank["meta_set"] = torch.cat([index[labels == c][:META_PER_CLASS] for c in range(self.num_classes)])

    def label_weights(self, weight_net: Tensor, losses: Tensor, labels: Tensor) -> Tensor:
        """V: from a loss to a weight, through the head of the label's group."""
        slope, bias, heads, head_biases = weight_net.split(WEIGHT_NET_SIZES)
        outputs = (losses[:, None] * slope + bias).relu() @ heads.view(GROUPS, HIDDEN).T + head_biases
        return outputs.gather(1, self.bank["class_groups"][labels, None])[:, 0].sigmoid()

    def step(self, batch: Batch) -> Tensor:
        if self.warming_up:
            return cross_entropy(self.member_logits(batch)[0], batch.labels)
        self.teacher.follow()
        with torch.no_grad(), evaluating(self.network):
            taught = batch.through(self.teacher.network)
        self.observe(batch, taught)
        weight, partners = draw_mixup(self.rng, len(batch), 1.0, self.device)
        images = batch.all_images()
        given = one_hot(batch.labels, self.num_classes).float()
        images = mix(images, images[partners], weight)

        def objective(logits: Tensor, weight_net: Tensor) -> Tensor:
            trust = self.label_weights(weight_net, sample_losses(logits.detach(), batch.labels), batch.labels)
            targets = mix(given, taught.softmax(1), trust)
            return soft_cross_entropy(logits, mix(targets, targets[partners], weight)).mean()

        if self.batch_number % self.meta_every == 0 and len(batch) > 1:
            # Second derivatives do not cross ranks, so each rank takes this step on the whole batch, alike.
            with seeds.seeded_torch(self.device, int(self.rng.integers(2**31))):
                self.meta_step(images, objective)
        logits = batch.balanced(batch.of(images).through(self.network), mix(given, given[partners], weight))
        return objective(logits, self.bank["weight_net"])

    def meta_step(self, images: Tensor, objective: Callable[[Tensor, Tensor], Tensor]) -> None:
        """Update V by the meta set's loss after one trial step of the network, which depends on V."""
        bank = self.bank
        weights = {name: w.detach().requires_grad_() for name, w in self.network.named_parameters() if w.requires_grad}
        weight_net = bank["weight_net"].clone().requires_grad_()
        # Only attention's plain kernel has second derivatives.
        with sdpa_kernel(SDPBackend.MATH):
            loss = objective(forward(WithWeights(self.network, weights), images, self.builder.autocast_to), weight_net)
        gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=True, materialize_grads=True)
        rate = self.optimisation.learning_rate
        stepped = {name: w - rate * gradient for (name, w), gradient in zip(weights.items(), gradients, strict=True)}

        chosen = self.rng.choice(len(bank["meta_set"]), max(2, min(len(images), len(bank["meta_set"]))))
        meta = self.view_of(bank["meta_set"][torch.from_numpy(chosen)], 1)
        weight, partners = draw_mixup(self.rng, len(meta), 1.0, self.device)
        meta_images = meta.all_images()
        targets = one_hot(meta.labels, self.num_classes).float()
        mixed = mix(meta_images, meta_images[partners], weight)
        logits = forward(WithWeights(self.network, stepped), mixed, self.builder.autocast_to)
        meta_loss = soft_cross_entropy(logits, mix(targets, targets[partners], weight)).mean()
        (gradient,) = torch.autograd.grad(meta_loss, weight_net)
        first, second = bank["weight_net_moments"]
        settings: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        adam(
            [bank["weight_net"]],
            [gradient],
            [first],
            [second],
            [],
            [bank["meta_steps"]],
            foreach=False,
            lr=self.meta_lr,
            weight_decay=1e-4,
            **settings,
        )


def size_groups(class_sizes: Tensor) -> Tensor:
    """Each class's group, from k-means on the classes' sizes; the smallest classes are group 0."""
    from sklearn.cluster import KMeans  # Slow to import.

    sizes = class_sizes.cpu().double().numpy()[:, None]
    means = KMeans(min(GROUPS, len(np.unique(sizes))), n_init=10, random_state=0).fit(sizes)
    return torch.from_numpy(means.cluster_centers_[:, 0].argsort().argsort()[means.labels_]).to(class_sizes.device)
