"""The commands, on top of LightningCLI."""

import argparse
import json
import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, LRSchedulerCallable, OptimizerCallable
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lnoise import data, methods, specs
from lnoise.callbacks import PredictionWriter
from lnoise.checkpoints import read_checkpoint
from lnoise.data import noise
from lnoise.errors import InputError, require
from lnoise.trainer import Trainer

DEFAULT_METHOD = "Triage"
ARGUMENT_KINDS = (nn.Module, Optimizer, LRScheduler, noise.Noise)
# The Trainer's settings that shape the result, and so come back with a checkpoint.
RESUMED_SETTINGS = (
    "max_epochs",
    "max_steps",
    "precision",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "accumulate_grad_batches",
    "limit_train_batches",
)


def _names(module: Any, *hidden: str) -> str:
    return ", ".join(sorted(set(module.__all__) - set(hidden)))


OVERVIEW = (
    f"Methods, for --model: {_names(methods, 'Method')}. "
    f"Data, for --data: {', '.join(data.DATA_MODULES)}. "
    f"Noise to inject, for --data.noise: {_names(noise, 'Noise')}. "
    "For the options of each: --model.help GRIP, --data.help CIFAR10, or --data CIFAR10 --data.noise.help Symmetric."
)


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:
            super().error(message, ex)
        # jsonargparse explains a failure once for each type of a union; the innermost line has the cause.
        lines = [line.strip(" -") for line in message.splitlines() if line.strip()]
        causes = [
            line for line in lines[1:] if not line.startswith(("Does not", "Subtypes", "Errors", "Given", "Problem"))
        ]
        causes = [line for line in causes if "NoneType" not in line and "Expected a <class 'list'>" not in line]
        raise InputError(" ".join(dict.fromkeys([lines[0], *causes])))


class CLI(LightningCLI):
    def __init__(self, saved_arguments: list[str]) -> None:
        self.saved_arguments = saved_arguments
        super().__init__(
            methods.Method,
            trainer_class=Trainer,
            subclass_mode_model=True,
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_class=Parser,
            parser_kwargs={"prog": "lnoise"} | {name: {"description": OVERVIEW} for name in self.subcommands()},
        )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        skipped = {"weights_only", "return_predictions"}
        commands = {name: arguments | skipped for name, arguments in LightningCLI.subcommands().items()}
        commands["fit"] -= skipped
        # Building a parser takes time, so only the one that is asked for is built.
        return {name: commands[name] for name in sys.argv[1:2] if name in commands} or commands

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"model": {"class_path": f"lnoise.methods.{DEFAULT_METHOD}"}})
        if sys.argv[1] == "fit":
            parser.add_argument("--optimizer", type=OptimizerCallable | None, help="The same as --model.optimizer.")
            parser.add_argument("--lr_scheduler", type=LRSchedulerCallable | None, help="As --model.lr_scheduler.")
        if sys.argv[1] == "predict":
            parser.add_argument("--images", type=Path | None, help="A folder of images to predict, in place of --data.")
            parser.add_lightning_class_args(PredictionWriter, "output")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args([*sys.argv[1:2], *self.saved_arguments, *sys.argv[2:]])

    def _parse_ckpt_path(self) -> None:
        """Lightning lets a checkpoint override the command line; here it gives defaults, in `_saved_arguments`."""

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        require(config.get("data"), f"name the data with --data: {', '.join(data.DATA_MODULES)}")
        for name in ("optimizer", "lr_scheduler"):
            if config.get(name) is not None:
                config.model.init_args[name], config[name] = config[name], None

    def after_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if config.ckpt_path is None:
            require(self.subcommand == "fit", f"`lnoise {self.subcommand}` needs a model: give --ckpt_path")
            return
        checkpoint = read_checkpoint(Path(config.ckpt_path))
        self.model.require_same_settings(checkpoint)
        # Known classes let the network be built without fetching weights that are about to be replaced.
        self.model.on_load_checkpoint(dict(checkpoint))

    def before_fit(self) -> None:
        config = self.config["fit"].clone()
        config.ckpt_path = None
        results = self.trainer.results  # type: ignore[attr-defined]
        results.config = self._parser("fit").dump(config, skip_unset=False)
        results.settings = {name: config.trainer[name] for name in RESUMED_SETTINGS}
        # Before other ranks are started, so that bad data is refused once.
        if isinstance(self.datamodule, data.NoisyData):
            self.datamodule.adapt_to(self.model)
        self.datamodule.prepare_data()
        self.datamodule.setup("fit")

    def predict(self, **kwargs: Any) -> None:
        self.trainer.predict(**kwargs, return_predictions=False)


def _saved_arguments(command: str, path: Path, names_data: bool) -> Iterator[str]:
    """The checkpoint's settings as arguments, for the command line to override."""
    checkpoint = read_checkpoint(path)
    model = {key: value for key, value in checkpoint["hyper_parameters"].items() if value != specs.UNSAVED}
    require(
        checkpoint["hyper_parameters"]["network"] != specs.UNSAVED or any("model.network" in arg for arg in sys.argv),
        "the checkpoint cannot rebuild its network: name the class with --model.network",
    )
    _require_known_classes(model)
    yield "--model=" + json.dumps({"class_path": checkpoint["lnoise"]["method"], "init_args": model})
    saved_data = checkpoint.get("lnoise_data")
    if saved_data and not names_data and specs.UNSAVED not in json.dumps(saved_data):
        _require_known_classes(saved_data["init_args"])
        yield "--data=" + json.dumps(saved_data)
    yield f"--trainer.default_root_dir={path.parent}"
    if command == "fit":
        settings = checkpoint.get("callbacks", {}).get("RunResults", {}).get("settings", {})
        yield from (f"--trainer.{name}={json.dumps(settings[name])}" for name in RESUMED_SETTINGS if name in settings)


def _require_known_classes(arguments: dict[str, Any]) -> None:
    """A checkpoint may be a stranger's, so it can name only the kinds of class that lnoise's arguments take."""
    for name, value in arguments.items():
        for item in value if isinstance(value, list) else [value]:
            if specs.is_description(item):
                specs.factory(item, name, lambda kind: issubclass(kind, ARGUMENT_KINDS) or hasattr(kind, "perturb"))
                _require_known_classes(item.get("init_args", {}))


def run() -> None:
    """Run the command in `sys.argv`."""
    _quieten_lightning()
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--ckpt_path", type=Path)
    peek.add_argument("--data")
    peek.add_argument("--images")
    known = peek.parse_known_args()[0]
    saved = (
        [*_saved_arguments(sys.argv[1], known.ckpt_path, bool(known.data or known.images))] if known.ckpt_path else []
    )
    try:
        CLI(saved + (["--data=lnoise.ImageFolder", f"--data.root={known.images}"] if known.images else []))
    except ValueError as error:
        raise _input_error_within(error) from None


def _input_error_within(error: BaseException) -> BaseException:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    return cause or error


def _quieten_lightning() -> None:
    """Leave out advertisements, and advice that does not apply to lnoise's loaders."""
    noise_words = ("Tip:", "PU available", "Seed set to", "Automatic Mixed Precision")
    for name in ("lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"):
        logging.getLogger(name).addFilter(lambda record: not any(word in record.getMessage() for word in noise_words))
    warnings.filterwarnings("ignore", message=".*(LeafSpec|not supported by the model summary|Total length of).*")
    # LightningCLI still calls jsonargparse by its older names.
    warnings.filterwarnings("ignore", module="lightning.pytorch.cli")
