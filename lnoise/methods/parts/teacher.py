from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lnoise.errors import require_range


class WithWeights(nn.Module):
    """A network that computes with other weights than its own. Its BatchNorm statistics are left alone."""

    def __init__(self, network: nn.Module, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.network, self.tensors = network, tensors

    def forward(self, images: Tensor) -> Tensor:
        tensors = dict(self.network.named_buffers()) | self.tensors
        buffers = {name: tensors[name].clone() for name, _ in self.network.named_buffers()}
        return functional_call(self.network, tensors | buffers, (images,))


class Teacher:
    """An exponential moving average of a method's network, kept in its bank. It starts as a copy at its first use."""

    def __init__(self, method: Any, decay: float) -> None:
        require_range("teacher_decay", decay, 0, 1)
        self.method, self.decay = method, decay

    def _pairs(self) -> list[tuple[str, Tensor, Tensor]]:
        network, bank = self.method.network, self.method.bank
        named = [(n, t) for n, t in (*network.named_parameters(), *network.named_buffers()) if t.is_floating_point()]
        if "teacher.0" not in bank:
            bank.update({f"teacher.{place}": tensor.detach().clone() for place, (_, tensor) in enumerate(named)})
        return [(name, bank[f"teacher.{place}"], tensor) for place, (name, tensor) in enumerate(named)]

    @torch.no_grad()
    def follow(self) -> None:
        """Call it before a step's forward passes, while every rank has the same BatchNorm statistics."""
        _, averages, current = zip(*self._pairs(), strict=True)
        torch._foreach_lerp_(averages, current, 1 - self.decay)

    @property
    def network(self) -> nn.Module:
        return WithWeights(self.method.network, {name: average for name, average, _ in self._pairs()})
