"""How a picture of any size becomes a network's input."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@dataclass(frozen=True)
class View:
    """Scale the short side to `resize` and cut out the centre, or with no `resize` stretch the whole picture."""

    height: int
    width: int
    resize: int | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def short_side(self) -> int:
        """The most detail that the view can use."""
        return self.resize or max(self.size)

    def steps(self) -> dict[str, Any]:
        """The same in the terms of torchvision's Resize and CenterCrop, for an exported model."""
        return {"resize": self.resize or list(self.size), "center_crop": list(self.size)}


@runtime_checkable
class SizedModel(Protocol):
    """A model that can tell a DataModule of photos what size to give it."""

    @property
    def view(self) -> View | None:
        """The one that it was trained with."""

    def photo_size(self) -> int | None:
        """The side of the input that its network is made for, if that says."""
