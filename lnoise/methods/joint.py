from typing import Any

from torch import Tensor
from torch.nn.functional import one_hot
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.functional.divergences import entropy, soft_cross_entropy
from lnoise.functional.losses import uniform_prior_penalty
from lnoise.functional.schedules import share_of
from lnoise.methods.parts.history import History
from lnoise.methods.parts.warm_up import WarmingUp
from lnoise.schedulers import Constant


class Joint(WarmingUp):
    """Joint optimisation (Tanaka et al., 2018): learn soft labels along with a network, then train afresh on them.

    The first stage keeps its learning rate constant. Its labels start to change at the end of the warm-up.

    Paper: https://arxiv.org/abs/1803.11364

    Args:
        prior_weight: alpha, the weight that keeps the mean prediction uniform.
        entropy_weight: beta, the weight that sharpens predictions.
        label_epochs: The length of the first stage. By default that of the second.
        label_lr: The first stage's learning rate. By default the optimiser's.
        history_epochs: How many epochs' predictions a label is the mean of. By default 5% of the stage.
    """

    replayable = True

    published_warm_up = 70
    warm_up_share = 0.35

    def __init__(
        self,
        prior_weight: float = 1.0,
        entropy_weight: float = 0.5,
        label_epochs: int | None = None,
        label_lr: float | None = None,
        history_epochs: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_range("label_epochs", label_epochs, 1)
        require_range("history_epochs", history_epochs, 1)
        require_range("prior_weight", prior_weight)
        require_range("entropy_weight", entropy_weight)
        require_range("label_lr", label_lr)
        self.prior_weight = prior_weight
        self.entropy_weight = entropy_weight
        self.label_epochs = label_epochs
        self.label_lr = label_lr
        self.history_epochs = history_epochs
        self.history = History(self)

    def earlier_stages(self, epochs: int) -> list[int]:
        return [self.label_epochs or epochs]

    def make_scheduler(self, optimizer: Optimizer) -> LRScheduler:
        if self.fitting.started_stage == self.timeline.final_stage:
            return super().make_scheduler(optimizer)
        for group in optimizer.param_groups:
            group["lr"] = self.label_lr or group["lr"]
        return Constant(optimizer)

    def on_stage_start(self) -> None:
        if self.in_final_stage:
            del self.bank["history"]
        else:
            self.bank["targets"] = one_hot(self.given_labels, self.num_classes).float()
            self.history.reset(self.history_epochs or share_of(self.epochs, 0.05))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        fit = soft_cross_entropy(logits, self.bank["targets"][batch.index]).mean()
        if self.in_final_stage:
            return fit
        self.history.add(batch.index, logits)
        return fit + self.prior_weight * uniform_prior_penalty(logits) + self.entropy_weight * entropy(logits).mean()

    def on_epoch_trained(self) -> None:
        if not self.in_final_stage and self.epoch + 1 >= self.warm_up_epochs:
            means = self.history.mean()
            self.bank["targets"] = means.where(means.any(1, keepdim=True), self.bank["targets"])
