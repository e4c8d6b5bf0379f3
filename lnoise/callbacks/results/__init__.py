"""What a fit leaves in its run folder."""

from lnoise.callbacks.results.callback import RunResults

__all__ = ["RunResults"]
