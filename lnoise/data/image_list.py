from pathlib import Path
from typing import TYPE_CHECKING, Any

from lnoise.data.table_data import TableData

if TYPE_CHECKING:
    Source = Any
else:
    # On the command line, and in a checkpoint, a source is only ever a path.
    Source = Path | str


class ImageList(TableData):
    """Your own images, in a list of paths and labels: CSV, text, JSON, CVAT's XML, Parquet or WebDataset shards.

    Each source may also be a folder, a pattern such as `train-*.tar` or, from Python, a DataFrame or a data set.

    Args:
        train: The list. If it marks rows for validation, they take the place of `val_fraction`.
        test: Test images, with clean labels.
        predict: Images to predict, which need no labels. By default the test images, or else the training ones.
        root: The folder that the images are in, at any depth. By default the list's own.
        ignore_case: Whether labels that differ only in letter case are one class. By default such labels are refused.
        val: Validation images, in place of `val_fraction`.
    """

    def __init__(
        self,
        train: Source | None = None,
        test: Source | None = None,
        predict: Source | None = None,
        root: Path | str | None = None,
        ignore_case: bool | None = None,
        val: Source | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(ignore_case=ignore_case, **kwargs)
        self.train = train
        self.val = val
        self.test = test
        self.predict = predict
        self.root = self.paths_root = Path(root) if root else None

    def sources(self) -> dict[str, Any]:
        return {"train": self.train, "val": self.val, "test": self.test}

    def to_predict(self) -> Any:
        return next((source for source in (self.predict, self.test, self.train) if source is not None), None)
