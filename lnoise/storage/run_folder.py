"""Choosing a folder for a run, so that runs never overwrite or mix with each other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from lnoise.errors import InputError, require

RUN_FILES = (
    "duplicates.csv",
    "config.yaml",
    "summary.json",
    "label_issues.csv",
    "held_out_issues.csv",
    "last.ckpt",
    "best.ckpt",
    "report.html",
    "cleaned.csv",
)


def require_writable(folder: Path) -> None:
    """Say so before the work is done, and leave nothing behind."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    require(existing.is_dir(), f"cannot write to {folder}: {existing} is not a folder")
    require(os.access(existing, os.W_OK), f"cannot write to {folder}: no permission")


def require_writable_file(path: Path) -> None:
    require(not path.is_dir(), f"cannot write {path}: it is a folder, so name a file in it")
    require_writable(path.parent)


@contextmanager
def occupied(folder: Path) -> Iterator[None]:
    """Keep other fits out of `folder`. The system lifts the lock if this process is killed."""
    from filelock import FileLock, Timeout  # `lnoise --help` imports this module, and is to stay quick.

    lock = FileLock(folder / ".lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"another fit is writing to {folder}; wait for it, or set default_root_dir") from error
    except OSError as error:
        raise InputError(f"cannot write the run to {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        # While it is still held, so that nobody locks a file that is about to go. Windows removes it on release.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def claim(
    root: Path, resumed_from: Path | None = None, always_number: bool = False, marker: str = "metrics.csv"
) -> Path:
    """`root` if it holds no run, or else its first free `run_N`. A run resumed from its `last.ckpt` carries on."""
    if resumed_from is not None and resumed_from.name == "last.ckpt":
        own = resumed_from.resolve().parent
        if root.resolve() == own or (root.resolve() == own.parent and own.name.startswith("run_")):
            return resumed_from.parent
    for number in count(1):
        folder = root if number == 1 and not always_number else root / f"run_{number}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not any((folder / name).exists() for name in RUN_FILES):
                # Exclusive creation settles it between runs that start together.
                with suppress(FileExistsError):
                    (folder / marker).touch(exist_ok=False)
                    return folder
        except OSError as error:
            raise InputError(f"cannot write the run to {folder}: {error.strerror}") from error
    raise AssertionError


def unused(path: Path) -> Path:
    """`path`, or the first of `name_2`, `name_3`, ... that does not exist."""
    names = (path if number == 1 else path.with_stem(f"{path.stem}_{number}") for number in count(1))
    return next(name for name in names if not name.exists())
