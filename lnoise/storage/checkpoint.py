"""A checkpoint's file and layout. It is written whole, and opened without running anything in it."""

import json
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
from torch import Tensor

from lnoise.core.task import Task
from lnoise.core.view import View
from lnoise.errors import InputError, require
from lnoise.storage import files, specs

FORMAT_VERSION = 1
# The state key of the callback that writes a run's results.
RESULTS = "RunResults"
# The default of release 0.2.0, whose checkpoints do not name it.
RELEASED_PHOTO_NETWORK = "convnext_atto.d2_in1k"


@dataclass
class Progress:
    """What it takes to train on, besides Lightning's own state.

    Attributes:
        fingerprint: Checksums of the training data.
        plateau: The state of a ReduceLROnPlateau.
    """

    bank: dict[str, Tensor]
    fingerprint: dict[str, int]
    plateau: dict[str, Any] | None
    stage: int
    stage_lengths: list[int]


@dataclass
class Typed:
    """What a fit from the command line was given, as plain data.

    Attributes:
        settings: The Trainer's settings that shape the result.
        arguments: The `model`, `data` and `callbacks`.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)


class SavedRun:
    """lnoise's entries in a Lightning checkpoint, whose dict is `content`. Changes go to that dict."""

    def __init__(self, content: Any) -> None:
        require(isinstance(content, dict) and "lnoise" in content, "this is not a checkpoint of an lnoise method")
        require(content["lnoise"]["format"] <= FORMAT_VERSION, "this checkpoint is from a newer lnoise; upgrade it")
        self.content: dict[str, Any] = content
        self._own: dict[str, Any] = content["lnoise"]

    @staticmethod
    def read(path: Path) -> "SavedRun":
        require_whole(path)
        try:
            # Not memory-mapped: Windows would then refuse to replace the file.
            return SavedRun(torch.load(path, map_location="cpu", weights_only=True))
        except (UnpicklingError, RuntimeError, OSError, EOFError) as error:
            raise _unusable(path) from error

    @staticmethod
    def begin(content: dict[str, Any], method: type, arguments: dict[str, Any], seed: int, data: Any) -> "SavedRun":
        """Add lnoise's entries to Lightning's. `data` describes the DataModule, or is None."""
        content["state_dict"] = {_eager(key): value for key, value in content["state_dict"].items()}
        content["hyper_parameters"] = arguments
        if data is not None:
            content["lnoise_data"] = data
        content["lnoise"] = {"format": FORMAT_VERSION, "method": specs.path_of(method), "seed": seed}
        return SavedRun(content)

    @property
    def method(self) -> str:
        """Its class path."""
        return self._own["method"]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.content["hyper_parameters"]

    @property
    def data(self) -> dict[str, Any] | None:
        return self.content.get("lnoise_data")

    @property
    def seed(self) -> int:
        return self._own["seed"]

    @property
    def step(self) -> int:
        return self.content["global_step"]

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.content["state_dict"]

    @property
    def task(self) -> Task:
        return decode_task(self.weights["_extra_state"])

    @property
    def typed(self) -> Typed:
        results = self.content.get("callbacks", {}).get(RESULTS, {})
        return Typed(results.get("settings", {}), results.get("arguments", {}))

    @property
    def progress(self) -> Progress | None:
        """None in a checkpoint of weights alone."""
        return Progress(**self._own["training"]) if "training" in self._own else None

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._own["training"] = vars(progress)

    @property
    def estimated_noise_rate(self) -> float | None:
        return self._own.get("estimated_noise_rate")

    @estimated_noise_rate.setter
    def estimated_noise_rate(self, rate: float | None) -> None:
        self._own["estimated_noise_rate"] = rate

    @property
    def calibration(self) -> dict[str, Tensor] | None:
        return self._own["calibration"]

    @property
    def health(self) -> dict[str, Any] | None:
        """None until the run has finished, and in the checkpoints of release 0.2.0."""
        return self._own.get("health")

    def set_outcome(self, calibration: dict[str, Tensor] | None, health: dict[str, Any] | None) -> None:
        """What is known once a run has finished."""
        self._own["calibration"] = calibration
        self._own["health"] = health

    def unfinished_at(self) -> tuple[int, int] | None:
        """The epochs that are done and that are planned, unless the run has finished."""
        progress = self.progress
        if self.health or self.calibration is not None or progress is None:
            return None
        done = int(progress.bank.get("epochs_done", 0))
        planned = sum(progress.stage_lengths)
        lacks_its_outcome = RESULTS in self.content.get("callbacks", {})
        return (done, planned) if done < planned or lacks_its_outcome else None

    def name_weights_like(self, state_dict: dict[str, Tensor]) -> None:
        """`torch.compile` renames the weights, and a checkpoint has their plain names."""
        names = {_eager(key): key for key in state_dict}
        self.content["state_dict"] = {names.get(key, key): value for key, value in self.weights.items()}


def encode_task(task: Task) -> Tensor:
    """As a tensor within the state dict, so that a state dict alone loads into a new method."""
    view = task.view and vars(task.view)
    saved = {"classes": task.classes, "view": view, "photos": task.is_photos, "mirrors": task.mirrors}
    network = {"default_network": task.default_network, "frozen_size": task.frozen_size}
    return torch.tensor(list(json.dumps(saved | network).encode()), dtype=torch.uint8)


def decode_task(state: Tensor) -> Task:
    saved = json.loads(bytes(state.tolist()))
    view = saved["view"]
    if view:
        levels = view.get("levels") and tuple(view["levels"])
        view = View(**{"scales_each_image": saved["photos"]} | view | {"levels": levels})
    default_network = saved.get("default_network", RELEASED_PHOTO_NETWORK if saved["photos"] else None)
    return Task(saved["classes"], view, saved["photos"], saved["mirrors"], default_network, saved.get("frozen_size"))


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    # Through memory, since PyTorch's own writer hides why a write failed.
    buffer = BytesIO()
    torch.save(content, buffer)
    files.write_bytes(path, buffer.getbuffer())


def require_whole(path: Path) -> None:
    """PyTorch writes a checksum for each tensor, but never reads it."""
    require(path.is_file(), f"there is no checkpoint at {path}")
    try:
        with ZipFile(path) as archive:
            require(archive.testzip() is None, f"{path} is damaged: its content does not match its checksums")
    except (BadZipFile, OSError, EOFError) as error:
        raise _unusable(path) from error


def _eager(key: str) -> str:
    return key.replace("_orig_mod.", "")


def _unusable(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is not an lnoise checkpoint")
