"""The attack with which InsCorr moves an image towards its label."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import fuse_conv_bn_eval

from lnoise.errors import require_range

__all__ = ["PGD"]


class Attack(ABC):
    """advertorch's interface. Any class with a `perturb` counts as one."""

    @abstractmethod
    def perturb(self, x: Tensor, y: Tensor) -> Tensor: ...

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "perturb") if cls is Attack else NotImplemented


class PGD(Attack):
    """Targeted projected gradient descent in an L-infinity ball, equal to advertorch's `LinfPGDAttack`.

    Args:
        predict: From pixels in [0, 1] to logits. Pass `frozen(network)`, or a network in evaluation mode.
        epsilon: The most that a pixel may change.
        steps: The number of steps.
        step_size: The change of a pixel in one step.
        random_start: Start from a uniform point of the ball.
    """

    def __init__(
        self,
        predict: Callable[[Tensor], Tensor],
        epsilon: float = 8 / 255,
        steps: int = 40,
        step_size: float = 0.01,
        random_start: bool = True,
    ) -> None:
        require_range("epsilon", epsilon, 0, 1)
        require_range("steps", steps)
        require_range("step_size", step_size, 0, 1)
        self.predict = predict
        self.epsilon = epsilon
        self.steps = steps
        self.step_size = step_size
        self.random_start = random_start

    def perturb(self, x: Tensor, y: Tensor) -> Tensor:
        """The N x 3 x H x W images `x`, changed so that they look like the N classes `y`."""
        with torch.inference_mode(False), torch.enable_grad():
            x = x.detach().clone()
            y = y.clone()
            change = torch.zeros_like(x)
            if self.random_start:
                change = self._project(x, change.uniform_(-1, 1) * self.epsilon)
            for _ in range(self.steps):
                attacked = (x + change).requires_grad_()
                loss = cross_entropy(self.predict(attacked).float(), y, reduction="sum")
                (gradient,) = torch.autograd.grad(loss, attacked)
                change = self._project(x, change - self.step_size * gradient.sign())
            return (x + change).clamp(0, 1)

    def _project(self, x: Tensor, change: Tensor) -> Tensor:
        return (x + change.clamp(-self.epsilon, self.epsilon)).clamp(0, 1) - x


def frozen(network: nn.Module) -> nn.Module:
    """A copy to attack: evaluation mode, no weight gradients, and BatchNorm folded into the convolutions before it."""
    with torch.inference_mode(False):
        copy = deepcopy(network).eval()
        for block in [layer for layer in copy.modules() if type(layer).forward is nn.Sequential.forward]:
            assert isinstance(block, nn.Sequential)
            for position, (conv, norm) in enumerate(pairwise(list(block))):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                    block[position] = fuse_conv_bn_eval(conv, norm)
                    block[position + 1] = nn.Identity()
        return copy.requires_grad_(False)
