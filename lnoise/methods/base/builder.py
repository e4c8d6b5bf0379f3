"""Building a method's network once the data has told it the classes, and giving it its input."""

from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lnoise.core import ranks, seeds
from lnoise.core.batch import Batch
from lnoise.core.feed import Feed, require_batch_form, whole_batch_size
from lnoise.core.lightning_internals import trainer_of
from lnoise.core.task import Task, numbered_classes, other_classes
from lnoise.errors import require
from lnoise.methods import recipes
from lnoise.networks.build import Ensemble, build_network, eager, set_mirroring
from lnoise.networks.layout import prefer_channels_last, strides_over_one_pixel

if TYPE_CHECKING:
    from lnoise.methods.base import Method

AUTOCAST_TYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Builder:
    """The arguments are the method's own."""

    def __init__(self, method: "Method", network: Any, pretrained: bool | None, num_classes: int | None) -> None:
        self.method = method
        self.task = Task(numbered_classes(num_classes or 0))
        self._given = network
        self._pretrained = pretrained
        self._has_layout = False
        self._needs_float32_on_cpu = False

    @property
    def is_built(self) -> bool:
        return hasattr(self.method, "network")

    def adopt(self, feed: Feed) -> None:
        """Take the classes and the view from the training data, and build the network for them."""
        self.task.adopt_classes(feed)
        if not self.is_built:
            self.task.is_photos = feed.is_photos
        self.task.view = feed.view
        self.task.mirrors = feed.flip
        self.build()
        set_mirroring(self.method.network, feed.flip)

    def restore(self, saved: Task) -> None:
        """Build the network for weights that are about to be loaded, and so without fetching published ones."""
        require(self.task.may_have(saved.classes), other_classes(saved.classes, self.task.classes))
        self.task = saved
        self.build(with_weights=False)
        set_mirroring(self.method.network, saved.mirrors)

    def build(self, with_weights: bool = True) -> None:
        """Make the network, if it is not there yet."""
        if self.is_built:
            return
        require(self.task.classes, "the model has no classes yet: fit it, load a checkpoint or pass num_classes")
        ready_made = self._given if isinstance(self._given, nn.Module) else None
        if ready_made is not None:
            # The user's module is the one that gets trained; a copy remembers how it started.
            self._given = deepcopy(ready_made)
        self.method.network = self.fresh_network(0, with_weights, ready_made)

    def restart(self, stage: int) -> None:
        """Give the network fresh weights, in place."""
        eager(self.method.network).load_state_dict(self.fresh_network(stage).state_dict())

    def fresh_network(self, stage: int, with_weights: bool = True, first: nn.Module | None = None) -> nn.Module:
        """An untrained network, the same on every rank and different for each stage."""
        method = self.method
        source = self._source(self.task.is_photos)
        size = self.task.view.height if self.task.is_photos and self.task.view else None
        pretrained = self._starts_pretrained(source)
        members = [] if first is None else [first]
        with torch.inference_mode(False), seeds.seeded_torch(torch.device("cpu"), method.seed, seeds.WEIGHTS, stage):
            for place in range(len(members), method.network_count):
                members.append(build_network(source, method.num_classes, pretrained, with_weights, size, place > 0))
            for member in members:
                method.adapt_network(member)
        return members[0] if len(members) == 1 else Ensemble(members)

    def _source(self, is_photos: bool) -> Any:
        if self._given is not None:
            return self._given
        if is_photos:
            return recipes.FINE_TUNING.network
        return self.method.small_image_network or recipes.SMALL_IMAGES.network

    def _starts_pretrained(self, source: Any) -> bool:
        if self._pretrained is not None:
            return self._pretrained
        return isinstance(source, str) and (self.task.is_photos or "." in source)

    @property
    def is_pretrained(self) -> bool:
        described = self.method.hparams["network"]
        by_argument = isinstance(described, dict) and described["init_args"].get("pretrained")
        return bool(by_argument) or self._starts_pretrained(self._source(self.task.is_photos))

    @property
    def recipe(self) -> recipes.Recipe:
        if self.is_pretrained:
            return recipes.FINE_TUNING
        self.build()
        return recipes.from_scratch(self.method.network)

    @cached_property
    def photo_size(self) -> int | None:
        """The side of the input that the network is made for, if it says."""
        if self.is_built:
            return getattr(self.method.members[0], "image_size", None)
        with torch.random.fork_rng([]):
            probe = build_network(self._source(True), 2, pretrained=False, with_weights=False, image_size=None)
        return getattr(probe, "image_size", None)

    def choose_layout(self, images: Tensor) -> None:
        """From the first images that the network is given."""
        if self._has_layout:
            return
        example = self.as_input(images[:1])
        outputs = prefer_channels_last(self.method.network, example).shape[1:]
        classes = self.method.num_classes
        require(outputs == (classes,), f"the network gives {[*outputs]} outputs for {classes} classes")
        self._needs_float32_on_cpu = strides_over_one_pixel(self.method.network, example)
        self._has_layout = True

    @property
    def falls_back_to_float32(self) -> bool:
        return self._needs_float32_on_cpu and self.method.device.type == "cpu"

    @property
    def autocast_to(self) -> torch.dtype | None:
        trainer = trainer_of(self.method)
        return None if trainer is None or self.falls_back_to_float32 else AUTOCAST_TYPES.get(str(trainer.precision))

    def as_input(self, images: Tensor) -> Tensor:
        return images.to(next(self.method.network.parameters()))

    def whole_batch(self, own_batch: Any, loader: Any, batch_number: int) -> Batch:
        """Put the ranks' shares together, and drop the sampler's padding."""
        if batch_number == 0:
            require_batch_form(own_batch)
            self.choose_layout(own_batch[0])
        images, labels, index = own_batch
        if ranks.count() > 1:
            total = whole_batch_size(loader, batch_number, len(index))
            labels, index = ranks.gather(torch.stack([labels.long(), index.long()], dim=1), total).T.contiguous()
            images = images[: len(ranks.own(index))]
        return Batch(images, labels.long(), index.long(), self.autocast_to)
