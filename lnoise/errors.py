"""The errors that a user is shown as one line, and checks that raise them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["InputError", "RunError"]


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line that names the cause and the fix."""


class RunError(RuntimeError):
    """Training went wrong, or its results could not be written. The message is one line."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_range(name: str, value: float | None, low: float = 0, high: float = math.inf) -> None:
    """Refuse a value that is outside [low, high] or not finite. None, which asks for a default, passes."""
    bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
    require(value is None or (low <= value <= high and math.isfinite(value)), f"{name} must be {bounds}, not {value}")


@contextmanager
def loading(name: str, advice: str) -> Iterator[None]:
    """One line for whatever keeps a published model from loading. Each hub and HTTP client has errors of its own."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:150]
        raise InputError(f"cannot load {name} ({cause}){advice}") from error
