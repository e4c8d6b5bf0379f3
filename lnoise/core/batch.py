"""A batch as a method sees it: whole, however many ranks share the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lnoise.core import ranks


@dataclass
class Batch:
    """`labels`, `index` and the result of `through` cover the whole batch; only `images` is this rank's share.

    Every rank therefore computes the same loss and makes the same updates to per-sample state.

    Attributes:
        class_weights: C. How much an image of each class counts in training, where the classes are to be balanced.
    """

    images: Tensor
    labels: Tensor
    index: Tensor
    autocast_to: torch.dtype | None = None
    class_weights: Tensor | None = None

    def __len__(self) -> int:
        return len(self.index)

    def all_images(self) -> Tensor:
        """The whole batch's images, for mixing them."""
        return ranks.gather(self.images, len(self))

    def of(self, all_images: Tensor) -> "Batch":
        """A batch of other images, such as mixed ones, to pass `through` a network. It has no labels to weigh by."""
        rows = torch.arange(len(all_images), device=self.index.device)
        return Batch(ranks.own(all_images), rows, rows, self.autocast_to)

    def through(self, network: nn.Module) -> Tensor:
        """The network's float32 output for the whole batch."""
        # BatchNorm cannot take statistics of a single image. All ranks decide alike, or synced ones would hang.
        with evaluating(network, when=len(self) < 2 * ranks.count()):
            return self.balanced(ranks.gather(forward(network, self.images, self.autocast_to), len(self)), self.labels)

    def balanced(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Weigh each row's gradient by its class: one of N labels, or of N x C targets. `through` does so by itself.

        That weighs any loss, while the values by which a method selects stay as they are.
        """
        if self.class_weights is None or not outputs.requires_grad:
            return outputs
        if targets.ndim == 1:
            weights = self.class_weights[targets]
        else:
            weights = normalize(targets.detach(), p=1) @ self.class_weights
        return outputs.detach() + (outputs - outputs.detach()) * weights.view(-1, *[1] * (outputs.ndim - 1))


def forward(network: nn.Module, images: Tensor, autocast_to: torch.dtype | None) -> Tensor:
    # With the cache on, a no-grad pass would leave casts behind that cut the weights off from their gradients.
    with torch.autocast(images.device.type, autocast_to, enabled=autocast_to is not None, cache_enabled=False):
        return network(images).float()


@contextmanager
def evaluating(network: nn.Module, when: bool = True) -> Iterator[None]:
    """Evaluation mode for the block; afterwards each layer is in the mode that it had."""
    modes = {layer: layer.training for layer in network.modules()} if when else {}
    if when:
        network.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training
