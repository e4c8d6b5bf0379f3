"""The optimiser of the short recipe."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lnoise.core import hardware
from lnoise.errors import require_range

# A quintic that drives singular values towards 1 in few steps (Jordan et al., 2024).
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
FILTER_MOMENTUM = 0.6
MOMENTUM = 0.85
SQUARE_MOMENTUM = 0.99


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """Roughly the nearest matrix with orthonormal rows."""
    a, b, c = NEWTON_SCHULZ
    result = matrix / (matrix.norm() + 1e-12)
    result = result.bfloat16() if hardware.has_native_bf16(result.device.type) else result
    for _ in range(steps):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result.to(matrix.dtype)


class Muon(Optimizer):
    """Orthogonalised momentum on convolutions, which PyTorch's Muon does not take, and Adam's rule on the rest.

    Filters are held at unit length, so `lr` is the share by which they turn. That needs a BatchNorm after each.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float = 0.16, head_lr: float = 0.002, bias_lr: float = 0.015
    ) -> None:
        for name, rate in (("lr", lr), ("head_lr", head_lr), ("bias_lr", bias_lr)):
            require_range(name, rate)
        weights = [weight for weight in params if weight.requires_grad]
        groups = [
            {"params": [weight for weight in weights if weight.ndim in dimensions], "lr": rate}
            for dimensions, rate in (((4,), lr), ((2, 3), head_lr), ((0, 1), bias_lr))
        ]
        super().__init__(groups, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    change = self._turn(weight) if weight.ndim == 4 else self._adapt(weight)
                    weight.sub_(change.mul_(group["lr"]))
        return loss

    def _kept(self, weight: Tensor, name: str, like: Tensor) -> Tensor:
        if name not in self.state[weight]:
            self.state[weight][name] = torch.zeros_like(like)
        return self.state[weight][name]

    def _turn(self, weight: Any) -> Tensor:
        velocity = self._kept(weight, "velocity", weight).mul_(FILTER_MOMENTUM).add_(weight.grad)
        rows = weight.grad.add(velocity, alpha=FILTER_MOMENTUM).permute(0, 2, 3, 1)
        weight.mul_(len(weight) ** 0.5 / weight.norm())
        return orthogonalised(rows.flatten(1)).view(rows.shape).permute(0, 3, 1, 2)

    def _adapt(self, weight: Any) -> Tensor:
        gradient = weight.grad
        count = self._kept(weight, "count", gradient.new_empty(())).add_(1)
        mean = self._kept(weight, "mean", weight).lerp_(gradient, 1 - MOMENTUM)
        square = self._kept(weight, "square", weight).lerp_(gradient.square(), 1 - SQUARE_MOMENTUM)
        return mean / (1 - MOMENTUM**count) / ((square / (1 - SQUARE_MOMENTUM**count)).sqrt() + 1e-8)
