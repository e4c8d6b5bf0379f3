"""What the callbacks that drive a method's phases share."""

import inspect
from typing import TYPE_CHECKING, Any

from lightning import Callback, Trainer

from lnoise.core.lightning_internals import callbacks_of
from lnoise.errors import require
from lnoise.report.sections import Section

if TYPE_CHECKING:
    from lnoise.methods import Method

Phases = dict[type[Callback], dict[str, Any]]


class Phase(Callback):
    """A callback that, like a method, may add to a run's results."""

    def findings(self, method: "Method") -> dict[str, Any]:
        """Entries for `summary.json`."""
        return {}

    def report_sections(self, method: "Method") -> list[Section]:
        """Figures for `report.html`."""
        return []


def missing_callbacks(wanted: Phases, trainer: Trainer, made: dict[type[Callback], Callback]) -> list[Callback]:
    """Those that a method has to attach. A user's own takes the place of the method's.

    Args:
        made: The method's callbacks so far, which this adds to. A Trainer that is used again still has them.
    """
    missing = []
    for kind, settings in wanted.items():
        own = made.setdefault(kind, kind(**settings))
        present = [callback for callback in callbacks_of(trainer) if isinstance(callback, kind)]
        if not present:
            missing.append(own)
        elif present != [own]:
            _require_defaults(kind, settings)
    return missing


def _require_defaults(kind: type[Callback], settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        is_default = value == inspect.signature(kind).parameters[name].default
        require(is_default, f"{kind.__name__}'s `{name}` is set on the method too; set it on the callback alone")
