"""InsCorr (Xia et al., 2021): a small-loss method until epoch T_c, and then `CorrectionSwitch`."""

from typing import Any

from lnoise.callbacks import CorrectionSwitch
from lnoise.callbacks.correction.switch import AttackCallable
from lnoise.callbacks.phase import Phases
from lnoise.errors import require_range
from lnoise.methods.base import Method
from lnoise.methods.mentornet import MentorNet
from lnoise.methods.s2e import S2E


class _Switching(Method):
    """Train on the discarded samples too, from a given epoch on.

    Args:
        correction_epoch: T_c, the first epoch that uses the discarded samples. By default 40% into the run.
        discard_weight: The weight of the discarded samples' mean loss; the kept samples get the rest. The paper's
            ablation calls it lambda.
    """

    def __init__(self, correction_epoch: int | None = None, discard_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_range("correction_epoch", correction_epoch)
        require_range("discard_weight", discard_weight, 0, 1)
        self._switch: dict[str, Any] = {"epoch": correction_epoch, "discard_weight": discard_weight}

    def phases(self) -> Phases:
        return super().phases() | {CorrectionSwitch: self._switch}


class _Correcting(_Switching):
    """Correct the discarded images first.

    Args:
        attack: A class or function that takes a network and has advertorch's `perturb(x, y)`. By default PGD: 40
            targeted steps within 8/255.
    """

    def __init__(self, attack: AttackCallable | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._switch["attack"] = attack


class MInsCorr(_Correcting, MentorNet):
    """M-InsCorr: MentorNet, after which the discarded images are perturbed towards their labels and trained on.

    Paper: https://arxiv.org/abs/2106.00455
    """

    replayable = True
    continues = "MentorNet"


class SInsCorr(_Correcting, S2E):
    """S-InsCorr: S2E, after which the discarded images are perturbed towards their labels and trained on.

    Paper: https://arxiv.org/abs/2106.00455
    """

    replayable = True
    continues = "S2E"


class Mix(_Switching, S2E):
    """S-InsCorr without the correction: the discarded images are trained on as they are.

    Paper: https://arxiv.org/abs/2106.00455
    """

    replayable = True
    continues = "S2E"
    corrects_images = False
