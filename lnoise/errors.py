"""The error for bad input, and checks that raise it."""

import math

__all__ = ["InputError"]


class InputError(ValueError):
    """Something that the user gave cannot be used. The message is one line that names the cause and the fix."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_range(name: str, value: float | None, low: float = 0, high: float = math.inf) -> None:
    """Refuse a value outside [low, high]. None, which asks for a default, passes."""
    bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
    require(value is None or low <= value <= high, f"{name} must be {bounds}, not {value}")
