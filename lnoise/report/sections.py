"""The figures that a method or a callback can add to the page."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Matrix:
    """C x C values, with a row and a column for each class. `name` is the section's id in the page."""

    name: str
    title: str
    values: Tensor


@dataclass
class Strip:
    """Pictures side by side, by what each shows. They are channels x H x W, in [0, 1]."""

    caption: str
    pictures: dict[str, Tensor]


@dataclass
class Strips:
    name: str
    title: str
    note: str
    strips: list[Strip]


Section = Matrix | Strips


def soft_label_matrix(soft_labels: Tensor) -> Matrix:
    return Matrix("soft-labels", "Soft labels", soft_labels)
