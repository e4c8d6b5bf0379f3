"""The code that a checkpoint, which may be a stranger's, may name: lnoise's, PyTorch's and what the user names."""

import inspect
from pkgutil import resolve_name
from typing import Any

from lnoise.errors import InputError, require

# Building or calling what is defined in these reads no file as code, and starts no program.
HARMLESS_MODULES = (
    *("lnoise.attacks", "lnoise.callbacks", "lnoise.data", "lnoise.methods", "lnoise.muon"),
    *("lnoise.networks", "lnoise.schedulers", "torch.nn.modules", "torch.optim", "torchvision.transforms"),
)
HARMLESS_PACKAGES = ("lnoise.", "torch.nn.", "torch.optim.", "torchvision.transforms.")

_trusted: set[str] = set()


def trust(*code: Any) -> None:
    """Let checkpoints use these classes and functions, given as themselves or by their import paths.

    Whatever this program has passed to a method or a DataModule is trusted already.
    """
    _trusted.update(item if isinstance(item, str) else f"{item.__module__}.{item.__qualname__}" for item in code)


def is_trusted(path: str) -> bool:
    return path in _trusted


def resolve(path: str, name: str) -> Any:
    """The class or function that a checkpoint gives as `name`. Nothing is imported unless it is allowed."""
    refusal = (
        f"the checkpoint's `{name}` is {path!r}, which is not rebuilt from a checkpoint unless you name it. If you "
        "know that code, give its path to --trust, or to lnoise.trust() in Python"
    )
    require(isinstance(path, str) and (is_trusted(path) or path.startswith(HARMLESS_PACKAGES)), refusal)
    try:
        target = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"`{name}` is {path}, which cannot be imported: install it or pass `{name}` again") from error
    require(is_trusted(path) or _is_harmless(target), refusal)
    return target


def _is_harmless(target: Any) -> bool:
    # By where it is defined, since a module also holds whatever it has imported.
    home = getattr(target, "__module__", None) or ""
    if inspect.isfunction(target):
        return home.startswith("torchvision.transforms")
    is_public = inspect.isclass(target) and (not home.startswith("lnoise.") or _is_public_in_lnoise(target))
    return is_public and home.startswith(HARMLESS_MODULES)


def _is_public_in_lnoise(kind: type) -> bool:
    return kind.__module__ == "lnoise.muon" or getattr(resolve_name("lnoise"), kind.__name__, None) is kind
