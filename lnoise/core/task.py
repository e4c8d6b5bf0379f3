"""What a method learns of its data besides the weights."""

from dataclasses import dataclass, field

from lnoise.core.feed import Feed, require_labels
from lnoise.core.view import View
from lnoise.errors import require


def numbered_classes(count: int) -> list[str]:
    return [str(number) for number in range(count)]


@dataclass
class Task:
    """All that it takes to build a method's network and to feed it.

    Attributes:
        is_photos: Whether the network was built for images of any size.
        mirrors: Whether training flips the images, so that a mirror image has the same class.
        default_network: The published model that was chosen for the user, which outlives a change of defaults.
        frozen_size: The side of its input, if the network is frozen.
    """

    classes: list[str] = field(default_factory=list)
    view: View | None = None
    is_photos: bool = False
    mirrors: bool = False
    default_network: str | None = None
    frozen_size: int | None = None

    def may_have(self, classes: list[str]) -> bool:
        """Classes that are only numbered may still be given names."""
        return self.classes in ([], classes, numbered_classes(len(classes)))

    def adopt_classes(self, feed: Feed) -> None:
        """Take the classes from the data, or check that they are the ones that the model has."""
        if feed.classes is None:
            labels = feed.labels[feed.index].cpu()
            self.classes = self.classes or numbered_classes(int(labels.max()) + 1)
            require_labels(labels.numpy(), len(self.classes), "the data")
        else:
            require(self.may_have(feed.classes), other_classes(self.classes, feed.classes))
            self.classes = feed.classes
        require(len(self.classes) >= 2, "the data has only one class; a classifier needs two or more")


def other_classes(model: list[str], data: list[str]) -> str:
    different = sorted(set(model) ^ set(data))[:5]
    cause = f"only one of them has {', '.join(different)}" if different else "they are in another order"
    return f"the model's {len(model)} classes are not the data's {len(data)}: {cause}"
