"""Constructor arguments as plain data, so that checkpoints load with `weights_only=True` and rebuild their objects."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
from torch import nn

import lnoise
from lnoise.core.lightning_internals import constructor_calls
from lnoise.errors import require
from lnoise.storage import allowed

UNSAVED = "<an object that a checkpoint cannot hold>"


def constructor_arguments(frame: FrameType | None, base: type) -> dict[str, Any]:
    """The arguments of the `__init__` in `frame` and of the subclasses' that called it, as plain data."""
    assert frame is not None
    calls = constructor_calls(frame, base)
    return {name: describe(value) for call in calls for name, value in call.items()}


def describe(value: Any) -> Any:
    """Plain data for `value`. Classes, partials and lnoise's own objects become a class path and arguments."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, partial):
        if value.func.__module__.startswith("jsonargparse"):
            # It hands over partial(instantiate, ..., cls, **arguments).
            return _describe_call(value.args[-1], value.keywords)
        return UNSAVED if value.args else _describe_call(value.func, value.keywords)
    if inspect.isclass(value) or inspect.isfunction(value):
        return _describe_call(value, {})
    if getattr(value, "saved_by_attributes", False):
        return _describe_call(type(value), {k: v for k, v in vars(value).items() if not k.startswith("_")})
    return UNSAVED


def _describe_call(target: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    if "<" in target.__qualname__:
        return UNSAVED
    # The program itself has handed it over.
    allowed.trust(target)
    if inspect.isclass(target):
        parameters = list(inspect.signature(target).parameters.values())
        # A network's class count is not a setting; it is passed when the network is built.
        parameters = parameters[1:] if issubclass(target, nn.Module) else parameters
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        # Plain defaults are written out, so that they outlive a change. Others, such as a layer class, are left unsaid.
        unsaid = {
            name for name, value in defaults.items() if arguments.get(name, value) is value and not _is_plain(value)
        }
        arguments = {name: value for name, value in (defaults | arguments).items() if name not in unsaid}
    described = describe(arguments)
    return UNSAVED if UNSAVED in repr(described) else {"class_path": path_of(target), "init_args": described}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def path_of(target: Any) -> str:
    """The import path; for lnoise's own classes the public one, which outlives a move to another file."""
    is_public = getattr(lnoise, target.__name__, None) is target
    return f"{'lnoise' if is_public else target.__module__}.{target.__qualname__}"


def factory(value: Any, name: str, is_expected: Callable[[type], bool]) -> Any:
    """Undo `describe` for the argument `name`; what is not a description passes through.

    A description may come from a stranger's checkpoint, so it has to name allowed code, of the expected kind.
    """
    require(value != UNSAVED, f"the checkpoint cannot rebuild `{name}`: pass it again, as it was given for training")
    if not isinstance(value, dict):
        return value
    path = value["class_path"]
    arguments = value.get("init_args", {})
    target = allowed.resolve(path, name)
    fits = is_expected(target) if inspect.isclass(target) else allowed.is_trusted(path)
    require(fits, f"{path} is not rebuilt from a checkpoint as `{name}`: pass `{name}` again")
    nested = {key: factory(item, name, is_expected) for key, item in arguments.items() if is_description(item)}
    return partial(target, **arguments | nested)


def is_description(value: Any) -> bool:
    return isinstance(value, dict) and "class_path" in value


def subclass_of(base: type) -> Callable[[type], bool]:
    return lambda candidate: issubclass(candidate, base)
