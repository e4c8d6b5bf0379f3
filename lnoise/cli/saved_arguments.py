"""A checkpoint's settings as command-line arguments, for the user's own to override.

The parser imports and calls whatever its arguments name, so each value is first judged as the parser will read it.
"""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from lnoise.errors import require
from lnoise.networks.backbone import is_model_name
from lnoise.storage import allowed, specs
from lnoise.storage.checkpoint import SavedRun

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
# The settings of the data that hold for other images too.
FOR_ANY_IMAGES = ("eval_transform", "missing_labels", "ignore_case", "combined_labels")
PLAIN_TYPES = (str, Path, int, float, bool, NoneType, Ellipsis)
CONTAINERS = (Union, UnionType, list, tuple, set, dict, Sequence, Mapping)


def trust_named(arguments: list[str], configs: list[Path]) -> None:
    """Trust the code that the user names on the command line, or in a config file."""
    texts = [argument.partition("=")[2] if argument.startswith("-") else argument for argument in arguments]
    for path in configs:
        # What cannot be read is for the parser to explain.
        with suppress(OSError, ValueError):
            texts.append(path.read_text(encoding="utf-8"))
    allowed.trust(*(value for text in texts for value in _strings(_parsed(text))))


def saved_arguments(
    command: str, saved: SavedRun, given: list[str], names_data: bool, images: str | None
) -> Iterator[str]:
    """`given` are the user's own arguments."""
    typed = saved.typed.arguments
    model = {"class_path": saved.method, "init_args": saved.arguments}
    model, missing = _completed(model, typed.get("model"))
    require(
        "network" not in missing or any("model.network" in argument for argument in given),
        "the checkpoint cannot rebuild its network: name the class with --model.network",
    )
    yield _option("model", model)

    data, missing = _completed(saved.data, typed.get("data"))
    if images is not None:
        require(
            "eval_transform" not in missing or any("data.eval_transform" in a for a in given),
            "the checkpoint cannot rebuild its eval_transform: name it with --data.eval_transform",
        )
        kept = {name: value for name, value in (data or {}).get("init_args", {}).items() if name in FOR_ANY_IMAGES}
        yield _option("data", {"class_path": "lnoise.ImageList", "init_args": kept})
    elif data and not names_data and not missing - (set() if command == "fit" else {"transform"}):
        yield _option("data", data)

    if command == "fit":
        settings = saved.typed.settings
        for name in [name for name in RESUMED_SETTINGS if name in settings]:
            require(isinstance(settings[name], str | int | float | None), f"the checkpoint's `{name}` is damaged")
            yield f"--trainer.{name}={'null' if settings[name] is None else settings[name]}"
        # lnoise's own callbacks shape the result too, as CorrectionSwitch does.
        callbacks = [item for item in typed.get("callbacks", ()) if item["class_path"].startswith("lnoise.")]
        if callbacks and not any(argument.startswith("--trainer.callbacks") for argument in given):
            yield _option("trainer.callbacks", callbacks)


def _completed(described: Any, typed: Any) -> tuple[Any, set[str]]:
    """Objects that could not be described are taken as they were typed. Also returns the names of the rest."""
    if not described:
        return None, set()
    unsaved = {name for name, value in described["init_args"].items() if specs.UNSAVED in _strings(value)}
    arguments = {name: value for name, value in described["init_args"].items() if name not in unsaved}
    arguments |= {name: value for name, value in (typed or {}).get("init_args", {}).items() if name in unsaved}
    return {"class_path": described["class_path"], "init_args": arguments}, unsaved - set(arguments)


def _option(name: str, value: Any) -> str:
    _require_allowed(value, name, object)
    return f"--{name}={json.dumps(_as_typed(value, name))}"


def _as_typed(value: Any, name: str) -> Any:
    """A function by its path alone. The parser would call a described one, to make the value."""
    if specs.is_description(value) and not value.get("init_args"):
        return value["class_path"] if inspect.isfunction(allowed.resolve(value["class_path"], name)) else value
    if isinstance(value, dict):
        return {key: _as_typed(item, key) for key, item in value.items()}
    return [_as_typed(item, name) for item in value] if isinstance(value, list) else value


def _require_allowed(value: Any, name: str, hint: Any) -> None:
    """`hint` is the type of the parameter that takes `value`, which decides what the parser makes of a string."""
    if specs.is_description(value):
        hints = _hints(allowed.resolve(value["class_path"], name))
        for part in value.keys() - {"class_path"}:
            require(isinstance(value[part], dict), f"the checkpoint's `{name}` is damaged")
            for key, item in value[part].items():
                _require_allowed(item, key, hints.get(key, object) if part == "init_args" else object)
    elif isinstance(value, dict | list | tuple | set):
        for item in value.values() if isinstance(value, dict) else value:
            _require_allowed(item, name, object if isinstance(value, dict) and not _is_plain(hint) else hint)
    elif isinstance(value, str) and not _stays_text(value, name, hint):
        allowed.resolve(value, name)


def _stays_text(text: str, name: str, hint: Any) -> bool:
    if _is_plain(hint):
        return True
    if _is_plain(hint, Any):
        return not isinstance(_parsed(text), dict | list)
    # The parser would first try a model's name as a config file, and as an import path.
    return name == "network" and is_model_name(text) and not (Path(text).is_file() or _is_importable(text))


def _is_importable(text: str) -> bool:
    module, dot, _ = text.partition(".")
    return bool(dot) and module.isidentifier() and find_spec(module) is not None


def _is_plain(hint: Any, *further: Any) -> bool:
    """Whether no value of this type is code."""
    if get_origin(hint) in CONTAINERS:
        return all(_is_plain(part, *further) for part in get_args(hint))
    is_choice = get_origin(hint) is Literal or (inspect.isclass(hint) and issubclass(hint, Enum))
    return is_choice or hint in (*PLAIN_TYPES, *further)


def _hints(target: Any) -> dict[str, Any]:
    """Each parameter's type, through `**kwargs` to the base classes. Without an annotation it is Any."""
    functions = [vars(base).get("__init__") for base in target.__mro__] if inspect.isclass(target) else [target]
    hints: dict[str, Any] = {}
    for function in filter(inspect.isfunction, reversed(functions)):
        parameters = inspect.signature(function).parameters.items()
        hints |= {name: Any if given.annotation is given.empty else object for name, given in parameters}
        with suppress(NameError):
            hints |= get_type_hints(function)
    return hints


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        # Another dialect might make sense of it, so it does not count as text.
        return []


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
