from functools import cached_property
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_warn

from lnoise.data.corpus import Corpus
from lnoise.data.photo_data import PhotoData
from lnoise.data.photos.listing import class_name, image_files, loose_files, subfolders
from lnoise.data.split import Loader
from lnoise.errors import require

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class ImageFolder(PhotoData):
    """Your own images, in a folder per class. For `predict`, any folder of images.

    Args:
        root: The folder of class folders, or a folder of `train` and, optionally, `val` and `test`. A `val` folder
            takes the place of `val_fraction`.
    """

    def __init__(self, root: Path | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = Path(root)

    @cached_property
    def _splits(self) -> dict[str, Path]:
        folders = subfolders(self.root)
        splits = {SPLIT_NAMES[f.name.lower()]: f for f in folders if f.name.lower() in SPLIT_NAMES and subfolders(f)}
        if "train" not in splits:
            only_splits = folders and all(folder.name.lower() in SPLIT_NAMES for folder in folders)
            require(not only_splits, f"{self.root} needs a `train` folder with a folder per class in it")
            return {"train": self.root}
        others = [f for f in folders if f.name.lower() not in SPLIT_NAMES and any(image_files(f))]
        if len(splits) > 1 or not others:
            return splits
        # "train" may be a class, beside "car" and "bus".
        require(
            loose_files(splits["train"]),
            f"cannot tell whether {splits['train']} is a class, like {others[0].name}, or the training set; "
            "if it is the training set, give it as --data.root",
        )
        return {"train": self.root}

    def load_train(self) -> Corpus:
        folder = self._splits["train"]
        corpus = self.class_folders(folder, self.root)
        empty = [f.name for f in subfolders(folder) if class_name(f.name) not in corpus.classes]
        if empty:
            rank_zero_warn(f"These folders have no readable image, so they are not classes: {', '.join(empty)}")
        if loose := loose_files(folder):
            rank_zero_warn(
                f"{len(loose)} files in {folder}, such as {min(loose)}, are in no class folder and are left out"
            )
        return corpus

    def load_val(self, classes: list[str]) -> Corpus | None:
        return self.class_folders(self._splits["val"], self.root, classes) if "val" in self._splits else None

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [self.class_folders(self._splits["test"], self.root, classes)] if "test" in self._splits else []

    def predict_dataloader(self) -> Loader:
        return self.unlabelled(self.root)
