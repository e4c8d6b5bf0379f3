"""The errors that a user is shown as one line, and checks that raise them."""

import math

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
