"""Taking a method's state to a checkpoint and back. `storage.checkpoint` has the layout."""

from typing import TYPE_CHECKING, Any

from lnoise.core.lightning_internals import datamodule_of, keep_pending_epoch_end, trainer_of
from lnoise.detection.health import Health, require_finite
from lnoise.errors import require
from lnoise.storage import specs
from lnoise.storage.checkpoint import Progress, SavedRun

if TYPE_CHECKING:
    from lnoise.methods.base import Method


def save(method: "Method", checkpoint: dict[str, Any]) -> None:
    data = getattr(datamodule_of(method.trainer), "description", None)
    saved = SavedRun.begin(checkpoint, type(method), dict(method.hparams), method.seed, data)
    saved.set_outcome(method.calibration, vars(method.health) if method.health else None)
    stage = method.fitting.started_stage
    if "optimizer_states" in checkpoint and stage is not None:
        require_finite(method.epoch, method.sample_record.loss_total, network=method.network)
        plateau = method.optimisation.plateau
        saved.progress = Progress(
            bank=dict(method.bank),
            fingerprint=method.fitting.fingerprint,
            plateau=plateau.state_dict() if plateau else None,
            stage=stage,
            stage_lengths=method.timeline.lengths,
        )


def load(method: "Method", checkpoint: dict[str, Any]) -> None:
    saved = SavedRun(checkpoint)
    trainer = trainer_of(method)
    is_resuming = trainer is not None and trainer.state.fn == "fit"
    if is_resuming:
        _resume(method, saved)
    method.seed = saved.seed
    method.calibration = saved.calibration
    method.health = Health(**saved.health) if saved.health else None
    method.caution = method.health.caution if method.health else _caution_if_unfinished(saved)
    method.builder.restore(saved.task)
    datamodule = datamodule_of(trainer)
    if hasattr(datamodule, "adapt_to") and not is_resuming:
        # Lightning sets the data up first, before the view that the model was trained with is known.
        datamodule.adapt_to(method)
    saved.name_weights_like(method.state_dict())


def require_same_settings(method: "Method", saved: SavedRun) -> None:
    """Refuse a checkpoint of another method or other arguments, since either side would have to be ignored."""
    own = type(method).__name__
    theirs = saved.method.rpartition(".")[2]
    require(theirs in (own, method.continues), f"the checkpoint is of {theirs}, not of {own}")
    for name, trained_with in saved.arguments.items():
        given = method.hparams.get(name, trained_with)
        require(
            given == trained_with or specs.UNSAVED in (given, trained_with),
            f"`{name}` is {given}, but the checkpoint was trained with {trained_with}; leave it out or start a new run",
        )


def _resume(method: "Method", saved: SavedRun) -> None:
    require_same_settings(method, saved)
    progress = saved.progress
    require(progress, "this checkpoint holds weights alone, so training cannot resume from it")
    assert progress is not None
    for part, value in progress.fingerprint.items():
        require(
            method.fitting.fingerprint.get(part, value) == value,
            f"cannot resume: the checkpoint was trained on other data (it differs in {part}); "
            "give the same data, noise, val_fraction and seed",
        )
    require(
        progress.stage_lengths[:-1] == method.timeline.lengths[:-1],
        "cannot resume: this max_epochs changes the lengths of the earlier stages; use "
        f"{progress.stage_lengths[-1]}, as the checkpoint did",
    )
    keep_pending_epoch_end(saved.content)
    method.bank.restore(progress.bank)
    method.fitting.started_stage = progress.stage
    method.optimisation.saved_plateau = progress.plateau


def _caution_if_unfinished(saved: SavedRun) -> str | None:
    if (epochs := saved.unfinished_at()) is None:
        return None
    return f"the checkpoint is unfinished ({epochs[0]} of {epochs[1]} epochs); `lnoise fit --ckpt_path` finishes it"
