"""The class that every method extends, and the parts that do its work."""

from lnoise.methods.base.method import Method

__all__ = ["Method"]
