from typing import Any

from lnoise.data.base import NoisyData
from lnoise.data.split import Loader
from lnoise.data.table_data import TableData


class FromDatasets(TableData):
    """A PyTorch or Hugging Face data set, a DatasetDict or a DataFrame. Give it no augmentation or normalisation.

    Items are (image, label) or dicts. An image is a PIL image, or an array or tensor of bytes or of floats in [0, 1].
    Images of one size up to 64 pixels are treated as Arrays does; others as photos.

    Args:
        train: The training set, or all the splits.
        val: A validation set, in place of `val_fraction`.
        test: A test set with clean labels.
        classes: The class names. By default the data set's own, or else the labels.
        image_key: The same as `path_column`.
        label_key: The same as `label_column`.
    """

    def __init__(
        self,
        train: Any,
        val: Any = None,
        test: Any = None,
        classes: list[str] | None = None,
        image_key: str | None = None,
        label_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        columns: dict[str, Any] = {"path_column": image_key, "label_column": label_key}
        super().__init__(**columns | kwargs)
        self._sources = {"train": train, "val": val, "test": test}
        self.label_names = classes and [str(name) for name in classes]

    def sources(self) -> dict[str, Any]:
        return self._sources

    def to_predict(self) -> Any:
        return self._sources["train"]

    def predict_dataloader(self) -> Loader:
        return NoisyData.predict_dataloader(self)
