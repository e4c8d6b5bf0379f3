import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lnoise.core.batch import Batch
from lnoise.errors import require_range
from lnoise.methods.base import Method
from lnoise.networks.heads import SubCentres, replace_head


class SubCenter(Method):
    """Sub-center ArcFace (Deng et al., 2020): each class has several centres, so that wrong images get their own.

    Paper: https://www.ecva.net/papers/eccv_2020/papers_ECCV/papers/123560715.pdf

    Args:
        centres: K, the centres of a class.
        scale: s, the factor from cosines to logits.
        margin: m, the angle in radians that is added for the given class.
    """

    replayable = True

    def __init__(self, centres: int = 3, scale: float = 64.0, margin: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("centres", centres, 1)
        require_range("scale", scale, 1)
        require_range("margin", margin, 0, 1.5)
        self.centres = centres
        self.scale = scale
        self.margin = margin

    def adapt_network(self, network: nn.Module) -> None:
        replace_head(network, partial(SubCentres, centres=self.centres, scale=self.scale))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        given = batch.labels[:, None]
        cosine = (logits.gather(1, given) / self.scale).clamp(-1 + 1e-6, 1 - 1e-6)
        angle = cosine.acos() + self.margin
        # Past pi the cosine rises again, and would reward moving away from the class.
        penalised = torch.where(angle < math.pi, angle.cos(), cosine - self.margin * math.sin(self.margin))
        return cross_entropy(logits.scatter(1, given, self.scale * penalised), batch.labels)
