"""A method's optimiser and schedule. All of its networks share one, so the Trainer's limits always mean the same."""

from typing import TYPE_CHECKING, Any

from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from lnoise.core import hardware
from lnoise.errors import require
from lnoise.storage import specs

if TYPE_CHECKING:
    from lnoise.methods.base import Method


class Optimisation:
    """The arguments are the method's own.

    Attributes:
        idle: The networks that sit out this batch.
        saved_plateau: A checkpoint's state of the ReduceLROnPlateau, until there is one to take it.
    """

    def __init__(
        self, method: "Method", optimizer: OptimizerCallable | None, lr_scheduler: LRSchedulerCallable | None
    ) -> None:
        self.method = method
        self.idle: set[nn.Module] = set()
        self.plateau: ReduceLROnPlateau | None = None
        self.saved_plateau: dict[str, Any] | None = None
        self._optimizer = optimizer
        self._lr_scheduler = lr_scheduler
        self._active: set[nn.Module] = set()

    @property
    def is_chosen(self) -> bool:
        """Whether the user has named an optimiser or a schedule."""
        return self._optimizer is not None or self._lr_scheduler is not None

    def configure(self) -> Any:
        """What `configure_optimizers` returns."""
        method = self.method
        make = specs.factory(self._optimizer, "optimizer", specs.subclass_of(Optimizer))
        optimizer = make(method.network.parameters()) if make else method.builder.recipe.optimizer(method)
        hardware.fuse(optimizer)
        scheduler = method.make_scheduler(optimizer)
        self.plateau = scheduler if isinstance(scheduler, ReduceLROnPlateau) else None
        if self.plateau:
            # Lightning would step it after the checkpoint is saved, so a resumed run would lose that step.
            return optimizer
        interval = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": interval}}

    def usual_scheduler(self, optimizer: Optimizer) -> LRScheduler:
        """The user's, or else the recipe's."""
        make = specs.factory(self._lr_scheduler, "lr_scheduler", specs.subclass_of(LRScheduler))
        return (make or self.method.builder.recipe.lr_scheduler)(optimizer)

    @property
    def learning_rate(self) -> float | Tensor:
        """A tensor in a step that is replayed."""
        return self.method.trainer.optimizers[0].param_groups[0]["lr"]

    def with_idle_networks(self, loss: Tensor) -> Tensor:
        """The same loss, but DDP gets the gradient of every weight that it waits for."""
        self._active.update(member for member in self.method.members if member not in self.idle)
        return sum((0 * weight.sum() for network in self.idle for weight in network.parameters()), loss)

    def spare_idle_networks(self) -> None:
        """Momentum and weight decay would move weights whose gradient is zero, but skip those with none."""
        for member in self.method.members:
            if member not in self._active:
                member.zero_grad(set_to_none=True)
        self._active = set()

    def restore_plateau(self) -> None:
        if self.plateau and self.saved_plateau:
            self.plateau.load_state_dict(self.saved_plateau)
        self.saved_plateau = None

    def step_plateau(self) -> None:
        if self.plateau:
            logged = self.method.trainer.callback_metrics
            monitor = getattr(self.plateau, "monitor", "val_loss")
            require(monitor in logged, f"ReduceLROnPlateau needs {monitor}, which is not logged")
            self.plateau.step(float(logged[monitor]))
