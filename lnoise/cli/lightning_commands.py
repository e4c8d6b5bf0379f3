"""`fit`, `validate`, `test` and `predict`, on top of LightningCLI."""

import argparse
import logging
import warnings
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, LRSchedulerCallable, OptimizerCallable

from lnoise import data, methods
from lnoise.callbacks import ClassFigures, PredictionWriter
from lnoise.cli.commands import TRUST_HELP
from lnoise.cli.parser import Parser
from lnoise.cli.saved_arguments import RESUMED_SETTINGS, saved_arguments, trust_named
from lnoise.core.lightning_internals import CommandLine
from lnoise.data import noise
from lnoise.data.table_data import TableData
from lnoise.errors import InputError, RunError, require
from lnoise.methods.base.saving import require_same_settings
from lnoise.storage.checkpoint import SavedRun, Typed
from lnoise.training.trainer import Trainer

DEFAULT_METHOD = "Triage"
WRITERS = {"predict": PredictionWriter, "test": ClassFigures}


def _names(module: Any, *hidden: str) -> str:
    return ", ".join(sorted(set(module.__all__) - set(hidden)))


OVERVIEW = (
    f"Methods, for --model: {_names(methods, 'Method')}. "
    f"Data, for --data: {', '.join(data.DATA_MODULES)}. "
    f"Noise to inject, for --data.noise: {_names(noise, 'Noise')}. "
    "For the options of each: --model.help GRIP, --data.help CIFAR10, or --data CIFAR10 --data.noise.help Symmetric. "
    "Lightning's other Trainer arguments are options too, as --trainer.max_steps is; --print_config lists them."
)


class CLI(CommandLine):
    """One command. `saved` is its checkpoint, if that has been read."""

    trainer: Trainer

    def __init__(self, command: str, options: list[str], saved: SavedRun | None) -> None:
        self.command = command
        self.options = options
        self.saved = saved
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

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        skipped = {"weights_only", "return_predictions"}
        commands = {name: arguments | skipped for name, arguments in LightningCLI.subcommands().items()}
        commands["fit"] -= skipped
        # Building a parser takes time, so only the one that is asked for is built.
        return {self.command: commands[self.command]} if self.command in commands else commands

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"model": {"class_path": f"lnoise.methods.{DEFAULT_METHOD}"}})
        # Every command takes them, so that a fit's config.yaml serves all.
        parser.add_argument("--optimizer", type=OptimizerCallable | None, help="The same as --model.optimizer.")
        parser.add_argument("--lr_scheduler", type=LRSchedulerCallable | None, help="As --model.lr_scheduler.")
        parser.add_argument("--trust", nargs="+", action="extend", help=TRUST_HELP)
        if self.command in WRITERS:
            parser.add_argument("--images", type=Path | None, help="A folder, a list or shards, in place of --data.")
            parser.add_lightning_class_args(WRITERS[self.command], "output")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args([self.command, *self.options])

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        require(config.get("data"), f"name the data with --data: {', '.join(data.DATA_MODULES)}")
        for name in ("optimizer", "lr_scheduler"):
            if config.get(name) is not None:
                config.model.init_args[name] = config[name]
                config[name] = None

    def after_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if config.ckpt_path is None:
            require(self.subcommand == "fit", f"`lnoise {self.subcommand}` needs a model: give --ckpt_path")
            return
        path = Path(config.ckpt_path)
        saved = self.saved or SavedRun.read(path)
        require_same_settings(self.model, saved)
        self.trainer.take_settings(self.model, saved, path)
        if self.subcommand == "test" and isinstance(self.datamodule, TableData):
            self.datamodule.tests_everything = not _was_trained_on(self.datamodule.sources()["train"], saved)

    def _typed_config(self) -> dict[str, Any]:
        """The fit's settings as plain data."""
        config = self.config["fit"].clone()
        network = config.model.init_args.get("network")
        # jsonargparse would take a model's name for an object that it cannot write.
        named = {"network": network} if isinstance(network, str) else {}
        if named:
            config.model.init_args.network = None
        typed = yaml.safe_load(self.parser_of("fit").dump(config, skip_unset=False))
        typed["model"]["init_args"] |= named
        return {key: value for key, value in typed.items() if key not in ("ckpt_path", "trust")}

    def before_fit(self) -> None:
        typed = self._typed_config()
        callbacks = typed["trainer"]["callbacks"] or []
        callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        self.trainer.results.config = yaml.safe_dump(typed, sort_keys=False, allow_unicode=True)
        self.trainer.results.typed = Typed(
            settings={name: typed["trainer"][name] for name in RESUMED_SETTINGS},
            arguments={"model": typed["model"], "data": typed["data"], "callbacks": callbacks},
        )
        # Before other ranks are started, so that bad data is refused once.
        if isinstance(self.datamodule, data.NoisyData):
            self.datamodule.adapt_to(self.model)
        self.datamodule.prepare_data()
        self.datamodule.setup("fit")

    def after_fit(self) -> None:
        if self.model.health is not None and self.model.health.is_failed:
            raise RunError(self.model.health.message)

    def predict(self, **kwargs: Any) -> None:
        self.trainer.predict(**kwargs, return_predictions=False)


def _was_trained_on(source: Path | str | None, saved: SavedRun) -> bool:
    arguments = saved.data["init_args"] if saved.data else {}
    earlier = arguments.get("train") or arguments.get("root")
    return source is not None and isinstance(earlier, str) and Path(earlier).resolve() == Path(source).resolve()


def run(command: str, given: list[str]) -> None:
    _quieten_lightning(command)
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--ckpt_path", type=Path)
    peek.add_argument("--images")
    peek.add_argument("-c", "--config", type=Path, action="append", default=[])
    known, others = peek.parse_known_args(given)
    before = ["--data=lnoise.ImageList"] if known.images else []
    after = []
    saved = None
    if known.ckpt_path:
        trust_named(others, known.config)
        saved = SavedRun.read(known.ckpt_path)
        if command == "test" and _was_trained_on(known.images, saved):
            # It is read as it was for training, and only its test set is scored.
            known.images = None
        names_data = any(argument.partition("=")[0] == "--data" for argument in others)
        before = [*saved_arguments(command, saved, given, names_data, known.images)]
        before += [f"--trainer.default_root_dir={known.ckpt_path.parent}"]
        # Last, since a config file may set it to null.
        after = [f"--ckpt_path={known.ckpt_path}"]
    before += [f"--data.{command}={known.images}"] if known.images and command in WRITERS else []
    try:
        CLI(command, [*before, *given, *after], saved)
    except ValueError as error:
        raise _input_error_within(error) from None


def _input_error_within(error: BaseException) -> BaseException:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    return cause or error


def _quieten_lightning(command: str) -> None:
    """Leave out advertisements, and advice that does not apply to lnoise's loaders."""
    noise_words = ("Tip:", "PU available", "Seed set to", "Automatic Mixed Precision")
    for name in ("lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"):
        logging.getLogger(name).addFilter(lambda record: not any(word in record.getMessage() for word in noise_words))
    warnings.filterwarnings("ignore", message=".*(LeafSpec|not supported by the model summary|Total length of).*")
    if command == "fit":
        # The command ends with the same words, as an error.
        warnings.filterwarnings("ignore", message="the run failed")
    else:
        warnings.filterwarnings("ignore", message=".*callbacks used to create the checkpoint")
    # LightningCLI still calls jsonargparse by its older names.
    warnings.filterwarnings("ignore", module="lightning.pytorch.cli")
