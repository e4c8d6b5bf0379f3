"""Errors in one line, and help that fits a screen or two."""

import inspect
from argparse import SUPPRESS, Action
from collections.abc import Iterable
from typing import Any, NoReturn

from jsonargparse import DefaultHelpFormatter
from lightning.pytorch.cli import LightningArgumentParser

from lnoise.errors import InputError
from lnoise.training.trainer import Trainer

WIDTH = 120
OWN_TRAINER_OPTIONS = {f"trainer.{name}" for name in inspect.signature(Trainer).parameters}


class BriefHelp(DefaultHelpFormatter):
    """Each option with its meaning and default. jsonargparse would add its type, and every subclass of that."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=34, width=WIDTH)

    def add_usage(self, usage: str | None, actions: Iterable[Action], *args: Any, **kwargs: Any) -> None:
        pass

    def start_section(self, heading: str | None) -> None:
        # Lightning's own first line breaks off in mid-sentence.
        super().start_section("The data" if (heading or "").startswith("A DataModule") else heading)

    def add_argument(self, action: Action) -> None:
        is_lightnings = action.dest.startswith("trainer") and action.dest not in OWN_TRAINER_OPTIONS
        if not is_lightnings and not action.dest.endswith(".help"):
            super().add_argument(action)

    def _format_action_invocation(self, action: Action) -> str:
        # Not the forms that append to a list, or that say what a change of class keeps.
        return ", ".join(option for option in action.option_strings if not {"+", ":"} & set(option)) or action.dest

    def _get_help_string(self, action: Action) -> str:
        text = action.help or ""
        if action.required:
            return f"{text} (required)"
        is_plain = isinstance(action.default, bool | int | float | str) and action.default != SUPPRESS
        return f"{text} (default: %(default)s)" if is_plain else text


class Parser(LightningArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["formatter_class"] = BriefHelp
        super().__init__(*args, **kwargs)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:
            super().error(message, ex)
        # jsonargparse explains a failure once for each type of a union; the innermost line has the cause.
        first, *others = (line.strip(" -") for line in message.splitlines() if line.strip())
        raise InputError(" ".join(dict.fromkeys([first, *filter(_names_a_cause, others)])))


def _names_a_cause(line: str) -> bool:
    is_heading = line.startswith(("Does not", "Subtypes", "Errors", "Given", "Problem"))
    return not (is_heading or "NoneType" in line or "Expected a <class 'list'>" in line)
