from pathlib import Path
from typing import Any

from lnoise.data.table_data import TableData


class ImageFolder(TableData):
    """Your own images, in a folder per class. For `predict`, any folder of images.

    Args:
        root: The folder of class folders, or a folder of splits such as `train`, `val` and `test`. A `val` folder takes
            the place of `val_fraction`. Also a folder of shards, or of images with a list of their labels.
    """

    def __init__(self, root: Path | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = Path(root)

    def sources(self) -> dict[str, Any]:
        return {"train": self.root}

    def to_predict(self) -> Path:
        return self.root
