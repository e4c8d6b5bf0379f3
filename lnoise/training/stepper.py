"""Taking an epoch's steps as replays of one CUDA graph."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor

from lnoise.core.batch import Batch
from lnoise.methods import Method
from lnoise.muon import Muon
from lnoise.networks import CNN7, FastCNN
from lnoise.training import graphs


class Stepper:
    """Takes the steps of one epoch. Where it can, it rehearses the first, records the second and replays that."""

    def __init__(self, method: Method, optimizer: torch.optim.Optimizer) -> None:
        self.method = method
        self.optimizer = optimizer
        # Another network's Python might decide anew in each step, which a replay would silently skip.
        is_known = all(type(member) in (CNN7, FastCNN) for member in method.members)
        is_fused = isinstance(optimizer, Muon) or all(group["fused"] for group in optimizer.param_groups)
        self.records = graphs.can_record(method.device) and is_known and is_fused and not _is_hooked(method, optimizer)
        self.inputs: list[Tensor] = []
        self.replay: graphs.Work | None = None

    def __call__(self, batch: tuple[Tensor, ...]) -> None:
        device = self.method.device
        groups = self.optimizer.param_groups
        if not self.records:
            self._step([part.to(device) for part in batch])
        elif not self.inputs:
            self.inputs = [part.to(device, copy=True) for part in batch]
            self.rates = [torch.tensor(float(group["lr"]), device=device) for group in groups]
            self._rates_held = [group["lr"] for group in groups]
            self.records = graphs.rehearse(self._fixed_step, device)
        else:
            for fixed, part in zip(self.inputs, batch, strict=True):
                fixed.copy_(part)
            if (rates := [group["lr"] for group in groups]) != self._rates_held:
                for fixed, rate in zip(self.rates, rates, strict=True):
                    fixed.fill_(rate)
                self._rates_held = rates
            if self.replay:
                self.replay()
            else:
                self._record(device)

    def _record(self, device: torch.device) -> None:
        try:
            self.replay = graphs.record(self._fixed_step, device)
        except graphs.RecordingError as error:
            # Recording runs nothing, so this step is still to be taken.
            rank_zero_warn(f"Steps cannot be replayed as a CUDA graph, so they are slower ({error})")
            self.records = False
            self._step(self.inputs)

    def _step(self, batch: list[Tensor]) -> None:
        images, labels, index = batch
        self.optimizer.zero_grad()
        self.method.fitting.loss(Batch(images, labels, index, self.method.builder.autocast_to)).backward()
        self.optimizer.step()

    def _fixed_step(self) -> None:
        with _reading_rates_from(self.rates, self.optimizer):
            self._step(self.inputs)


@contextmanager
def _reading_rates_from(rates: list[Tensor], optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """A recording would keep a number as it is, but reads a tensor anew."""
    before = [dict(group) for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group.update({"lr": rate} | ({"capturable": rate.is_cuda} if "capturable" in group else {}))
    try:
        yield
    finally:
        for group, saved in zip(optimizer.param_groups, before, strict=True):
            group.update(saved)


def _is_hooked(method: Method, optimizer: torch.optim.Optimizer) -> bool:
    """Whether one of PyTorch's hooks would run in a step. A replay runs no Python."""
    layers = list(method.network.modules())
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    hooks = [getattr(layer, kind) for layer in layers for kind in kinds]
    hooks += [getattr(torch.nn.modules.module, f"_global{kind}") for kind in kinds]
    hooks += [w._backward_hooks or w._post_accumulate_grad_hooks for w in method.network.parameters()]
    return any([*hooks, optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks])
