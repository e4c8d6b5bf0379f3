"""How a picture of any size becomes a network's input."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@dataclass(frozen=True)
class View:
    """Scale the short side to `resize` and cut out the centre, or with no `resize` stretch the whole picture.

    Attributes:
        levels: The values of black and white in images of more than 8 bits, once a set has shown them.
        scales_each_image: Such an image is scaled by its own values, as the models of release 0.2.0 were trained.
    """

    height: int
    width: int
    resize: int | None = None
    levels: tuple[float, float] | None = None
    scales_each_image: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def short_side(self) -> int:
        """The most detail that the view can use."""
        return self.resize or max(self.size)

    def steps(self) -> dict[str, Any]:
        """The same in the terms of torchvision's Resize and CenterCrop, for an exported model."""
        steps = {"resize": self.resize or list(self.size), "center_crop": list(self.size)}
        return steps | ({"levels": list(self.levels)} if self.levels else {})


@runtime_checkable
class SizedModel(Protocol):
    """A model that can tell a DataModule what to give it."""

    @property
    def classes(self) -> list[str]:
        """Empty until they are known."""

    @property
    def view(self) -> View | None:
        """The one that it was trained with."""

    def photo_size(self) -> int | None:
        """The side of the input that its network is made for, if that says."""
