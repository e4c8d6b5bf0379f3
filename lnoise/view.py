"""How a picture of any size becomes a network's input."""

from dataclasses import dataclass
from typing import Any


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
