import torch
from torch import Tensor, nn
from torch.func import functional_call

from lnoise.errors import require_range
from lnoise.methods.base import Method


class WithWeights(nn.Module):
    """A network that computes with other weights than its own. Its BatchNorm statistics are left alone."""

    def __init__(self, network: nn.Module, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.network = network
        self.tensors = tensors

    def forward(self, images: Tensor) -> Tensor:
        tensors = dict(self.network.named_buffers()) | self.tensors
        buffers = {name: tensors[name].clone() for name, _ in self.network.named_buffers()}
        return functional_call(self.network, tensors | buffers, (images,))


class Teacher:
    """An exponential moving average of a method's network, kept in its bank. It starts as a copy at its first use."""

    def __init__(self, method: Method, decay: float) -> None:
        require_range("teacher_decay", decay, 0, 1)
        self.method = method
        self.decay = decay
        method.bank.reserve("Teacher", "teacher.0")

    @property
    def has_started(self) -> bool:
        return "teacher.0" in self.method.bank

    def _pairs(self) -> list[tuple[str, Tensor, Tensor]]:
        network = self.method.network
        bank = self.method.bank
        named = [(n, t) for n, t in (*network.named_parameters(), *network.named_buffers()) if t.is_floating_point()]
        if not self.has_started:
            for place, (_, tensor) in enumerate(named):
                bank.put(f"teacher.{place}", tensor.detach().clone())
        return [(name, bank[f"teacher.{place}"], tensor) for place, (name, tensor) in enumerate(named)]

    @torch.no_grad()
    def follow(self) -> None:
        """Call it before a step's forward passes, while every rank has the same BatchNorm statistics."""
        _, averages, current = zip(*self._pairs(), strict=True)
        torch._foreach_lerp_(averages, current, 1 - self.decay)

    @property
    def network(self) -> nn.Module:
        return WithWeights(self.method.network, {name: average for name, average, _ in self._pairs()})
