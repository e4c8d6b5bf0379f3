"""The papers' web data sets, in their archives' own layouts."""

from pathlib import Path
from typing import Any, Literal

from lightning.pytorch.utilities import rank_zero_warn

from lnoise.data.archives import unpacked
from lnoise.data.corpus import Corpus
from lnoise.data.photo_data import PhotoData
from lnoise.data.photos.files import Files
from lnoise.data.photos.listing import image_files
from lnoise.errors import InputError, require

WEBVISION_URL = "https://data.vision.ee.ethz.ch/cvl/webvision/"
WEBFG_URL = "https://web-fgvc-496-5089-sh.oss-cn-shanghai.aliyuncs.com/"
MINI_CLASSES = 50


class WebVisionMini(PhotoData):
    """The first 50 classes of WebVision 1.0's Google images (Li et al., 2017), with DivideMix's transforms.

    The test sets are WebVision's validation images and, if you have them, ILSVRC12's.

    Args:
        root: The folder of `info`, `google` and `val_images_256`, or of their archives. They are downloaded (18 GB) if
            missing, and only these classes' training images are unpacked.
        ilsvrc12: ILSVRC12's validation images, in a folder per synset id or class number. By default
            `<root>/ilsvrc12/val`.
        image_size: The side of the network's input.
        resize: The short side that images are scaled to before cropping.
        min_crop_area: The least share of an image that a random crop covers.
    """

    def __init__(
        self,
        root: Path | str = Path("data/webvision"),
        ilsvrc12: Path | str | None = None,
        image_size: int = 299,
        resize: int = 320,
        min_crop_area: float | None = 0.08,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_size=image_size, resize=resize, min_crop_area=min_crop_area, **kwargs)
        self.root = Path(root)
        self.ilsvrc12 = ilsvrc12 and Path(ilsvrc12)

    def _lines(self, name: str) -> list[list[str]]:
        path = unpacked(self.root, "info", f"{WEBVISION_URL}info.tar") / name
        require(path.is_file(), f"{path} is missing; it comes from {WEBVISION_URL}info.tar")
        with path.open(encoding="utf-8") as lines:
            return [line.split() for line in lines if line.strip()]

    def _synsets(self) -> list[str]:
        return [line[0] for line in self._lines("synsets.txt")[:MINI_CLASSES]]

    def _listed(self, list_name: str, folder: str, archive: str, prefix: str = "") -> Corpus:
        synsets = self._synsets()
        try:
            rows = {prefix + path: synsets[int(c)] for path, c in self._lines(list_name) if int(c) < len(synsets)}
        except ValueError as error:
            raise InputError(f"{self.root / 'info' / list_name} is not a list of paths and class numbers") from error
        names = {Path(path).name for path in rows}
        unpacked(self.root, folder, WEBVISION_URL + archive, lambda member: Path(member).name in names)
        files = Files(self.root, list(rows), self.root / "info" / list_name)
        return self.labelled(files, list(rows.values()), synsets, "webvision")

    def load_train(self) -> Corpus:
        return self._listed("train_filelist_google.txt", "google", "google_resized_256.tar")

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        tests = [self._listed("val_filelist.txt", "val_images_256", "val_images_256.tar", "val_images_256/")]
        folder = self.ilsvrc12 or self.root / "ilsvrc12" / "val"
        rows = {
            path: synset
            for number, synset in enumerate(classes)
            for name in (synset, str(number))
            if (folder / name).is_dir()
            for path in image_files(folder / name, f"{name}/")
        }
        if rows:
            return [*tests, self.labelled(Files(folder, list(rows), folder), list(rows.values()), classes, "ilsvrc12")]
        advice = (
            f"ILSVRC12's validation images are not in {folder}/<synset id>/. Get ILSVRC2012_img_val.tar and "
            f"ILSVRC2012_devkit_t12.tar.gz from image-net.org, put them in {folder.parent}, and sort them with "
            f"torchvision.datasets.ImageNet({str(folder.parent)!r}, 'val')"
        )
        require(self.ilsvrc12 is None, advice)
        rank_zero_warn(advice)
        return tests


class WebFG496(PhotoData):
    """Web-bird, Web-aircraft or Web-car (Sun et al., 2021), with GRIP's transforms. Its `val` folder is the test set.

    Args:
        root: The folder of `web-bird` and the others, or of their archives. What is missing is downloaded.
        subset: Which of the three.
        image_size: The side of the network's input.
        resize: The short side that images are scaled to before cropping. By default `image_size`.
        min_crop_area: The least share of an image that a random crop covers. None for crops of `image_size` pixels.
    """

    def __init__(
        self,
        root: Path | str = Path("data/webfg496"),
        subset: Literal["bird", "aircraft", "car"] = "bird",
        image_size: int = 448,
        resize: int | None = None,
        min_crop_area: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_size=image_size, resize=resize or image_size, min_crop_area=min_crop_area, **kwargs)
        require(subset in ("bird", "aircraft", "car"), f"subset must be bird, aircraft or car, not {subset!r}")
        self.root = Path(root)
        self.subset = subset

    def _folder(self) -> Path:
        name = f"web-{self.subset}"
        return (
            self.root
            if self.root.name == name and self.root.is_dir()
            else unpacked(self.root, name, f"{WEBFG_URL}{name}.tar.gz")
        )

    def load_train(self) -> Corpus:
        return self.class_folders(self._folder() / "train", self._folder())

    def load_tests(self, classes: list[str]) -> list[Corpus]:
        return [self.class_folders(self._folder() / "val", self._folder(), classes)]
