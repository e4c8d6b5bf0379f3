"""Splitting a batch among ranks and putting it together again. Row i belongs to rank i mod the number of ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist

from lnoise.errors import InputError, RunError

if TYPE_CHECKING:
    from lightning import Trainer

T = TypeVar("T")
_alone = False


def follow(trainer: "Trainer | None") -> None:
    """A one-device Trainer works alone, even where an earlier DDP fit has left its process group open."""
    global _alone
    _alone = trainer is not None and trainer.world_size == 1


@contextmanager
def alone(is_alone: bool = True) -> Iterator[None]:
    """Work without the other ranks for the block, or else with them."""
    global _alone
    before = _alone
    _alone = is_alone
    try:
        yield
    finally:
        _alone = before


def on_first(trainer: "Trainer", work: Callable[[], T]) -> T:
    """Do `work` on rank 0 alone. Every rank gets its result, or its refusal."""
    outcome: Any = None
    if trainer.is_global_zero:
        try:
            outcome = work()
        except (InputError, RunError) as error:
            outcome = error
    outcome = trainer.strategy.broadcast(outcome)
    if isinstance(outcome, InputError | RunError):
        raise outcome
    return outcome


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() and not _alone else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def own(rows: Tensor) -> Tensor:
    """This rank's rows. A rank that would have none repeats the last, so that it can still take the step."""
    return rows[min(rank(), len(rows) - 1) :: count()]


def gather(own_rows: Tensor, total: int) -> Tensor:
    """All `total` rows, without padding, on every rank. Gradients flow back to this rank's rows."""
    return own_rows if count() == 1 else _Gather.apply(own_rows, total)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own_rows: Tensor, total: int) -> Tensor:
        ctx.shape = own_rows.shape
        padded = own_rows.new_zeros(-(-total // count()), *own_rows.shape[1:])
        padded[: len(own_rows)] = own_rows
        parts = [torch.empty_like(padded) for _ in range(count())]
        dist.all_gather(parts, padded)
        return torch.stack(parts, dim=1).flatten(0, 1)[:total].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        real = gradient[rank() :: count()]
        result = gradient.new_zeros(ctx.shape)
        # DDP averages the ranks' gradients, and the shares of one loss have to add up.
        result[: len(real)] = real * count()
        return result, None


def share_buffers(module: nn.Module) -> None:
    """Give every rank the BatchNorm statistics of rank 0, which are the ones in checkpoints."""
    if count() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, src=0)
