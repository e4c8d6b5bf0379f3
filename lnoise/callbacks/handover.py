"""Bringing a fit's results back from spawned or forked ranks, from which Lightning returns the weights alone."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lnoise import files

OF_RESULTS = ("folder", "history", "table", "summary")
OF_METHOD = ("calibration", "health", "caution")


def write(path: Path, results: Any, method: Any) -> None:
    parts = [{name: getattr(owner, name) for name in names} for owner, names in _owners(results, method)]
    files.write_bytes(path, pickle.dumps(parts))


@contextmanager
def awaited(results: Any, method: Any) -> Iterator[None]:
    """Around a fit. The file is in a folder that only this user can reach, so it is safe to unpickle."""
    with TemporaryDirectory() as folder:
        results.handover = path = Path(folder, "results")
        try:
            yield
        finally:
            results.handover = None
        if path.exists():
            for (owner, _), values in zip(_owners(results, method), pickle.loads(path.read_bytes()), strict=True):
                vars(owner).update(values)


def _owners(results: Any, method: Any) -> list[tuple[Any, tuple[str, ...]]]:
    return [(results, OF_RESULTS), (method, OF_METHOD)]
