from typing import Any

from lightning.pytorch.callbacks import Checkpoint

from lnoise.callbacks.correction_switch import default_switch_epoch


class FirstPhaseCheckpoint(Checkpoint):
    """Writes `first_phase.ckpt` where InsCorr would by default leave a small-loss method.

    `MInsCorr` can resume from MentorNet's, and `SInsCorr` and `Mix` from S2E's, so the first phase is trained once.
    """

    def on_train_epoch_end(self, trainer: Any, method: Any) -> None:
        if method.in_final_stage and method.epoch + 1 == default_switch_epoch(method):
            trainer.save_checkpoint(trainer.results.folder / "first_phase.ckpt", weights_only=False)
