"""What the reader is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lnoise.data.photos.origins import Origin
from lnoise.storage.files import cache_folder

NO_COLUMN = "none"


@dataclass(frozen=True)
class Request:
    """The options are those of `TableData`.

    Attributes:
        labelled: Whether labels and splits are wanted, or only the images.
        classes: Those that are known already, from the training set or a model.
        split: What all of the source is for, if it is held out.
        decode: Makes the one pass over images that tell their labels only when they are loaded.
    """

    root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    splits: dict[str, str] | None = None
    missing_labels: list[str] | None = None
    ignore_case: bool | None = None
    combined_labels: bool = False
    encoding: str | None = None
    cache_dir: Path = field(default_factory=cache_folder)
    labelled: bool = True
    classes: list[str] | None = None
    split: str | None = None
    decode: Callable[[Origin], object] | None = None
