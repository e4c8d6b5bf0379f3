"""Building a method's network once the data has told it the classes, and giving it its input."""

from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lnoise.core import ranks, seeds
from lnoise.core.batch import Batch
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.core.feed import Feed, require_batch_form, whole_batch_size
from lnoise.core.lightning_internals import trainer_of
from lnoise.core.task import Task, numbered_classes, other_classes
from lnoise.errors import require
from lnoise.methods import recipes
from lnoise.networks.build import Ensemble, build_network, eager, set_mirroring
from lnoise.networks.encoder import PHOTO_SIZE, Encoder, size_for
from lnoise.networks.layout import prefer_channels_last, strides_over_one_pixel

if TYPE_CHECKING:
    from lnoise.methods.base import Method

AUTOCAST_TYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Builder:
    """The arguments are the method's own.

    Attributes:
        encoder: The body of a frozen network.
        cache_dir: Where the data keeps its cache, which features share.
    """

    def __init__(
        self, method: "Method", network: Any, pretrained: bool | None, freeze: bool | None, num_classes: int | None
    ) -> None:
        if freeze:
            require(pretrained is not False, "`freeze` needs a pretrained network, so leave `pretrained` out")
            require(isinstance(network, str | None), "`freeze` takes a network by its timm or torchvision name")
        self.method = method
        self.task = Task(numbered_classes(num_classes or 0))
        self._given = network
        self.encoder: Encoder | None = None
        self.cache_dir: Path | None = None
        self._pretrained = pretrained
        self._freeze = freeze
        self._has_layout = False
        self._needs_float32_on_cpu = False

    @property
    def is_built(self) -> bool:
        return hasattr(self.method, "network")

    @property
    def network_name(self) -> str | None:
        """If it is a published model."""
        named = self.task.default_network if self._given is None else self._given
        return named if isinstance(named, str) else None

    def adopt(self, feed: Feed) -> None:
        """Take the classes and the view from the training data, and build the network for them."""
        self.task.adopt_classes(feed)
        if not self.is_built:
            self.task.is_photos = feed.is_photos
            self.task.default_network = self._default_network(feed.is_photos)
            size = size_for(feed, self.network_name or DEFAULT_ENCODER)
            self.task.frozen_size = size if self._freezes(feed.is_photos) else None
        self.task.view = feed.view
        self.task.mirrors = feed.flip
        self.build()
        set_mirroring(self.method.network, feed.flip)

    def keep_features_in(self, folder: Path | None) -> None:
        self.cache_dir = folder
        if self.encoder:
            self.encoder.cache_dir = folder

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
        if self.task.frozen_size or self._freeze:
            self.task.frozen_size = self.task.frozen_size or PHOTO_SIZE
            self.encoder = Encoder(self.network_name or DEFAULT_ENCODER, self.task.frozen_size, self.cache_dir)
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
        source = self._source(self.task.default_network)
        size = self.task.view.height if self.task.is_photos and self.task.view else None
        pretrained = self._starts_pretrained(source)
        members = [] if first is None else [first]
        with torch.inference_mode(False), seeds.seeded_torch(torch.device("cpu"), method.seed, seeds.WEIGHTS, stage):
            for place in range(len(members), method.network_count):
                members.append(build_network(source, method.num_classes, pretrained, with_weights, size, place > 0))
            for member in members:
                method.adapt_network(member)
        return members[0] if len(members) == 1 else Ensemble(members)

    def _freezes(self, is_photos: bool) -> bool:
        if self._freeze is not None:
            return self._freeze
        has_chosen = self._given is not None or self._pretrained is False or self.method.optimisation.is_chosen
        return is_photos and self.method.freezes_by_default and not has_chosen

    def _default_network(self, is_photos: bool) -> str | None:
        if self._freezes(is_photos) or (is_photos and self._freeze is False and self._pretrained is not False):
            return DEFAULT_ENCODER
        return recipes.FINE_TUNING.network if is_photos else None

    def _source(self, default_network: str | None) -> Any:
        choices = self.encoder, self._given, default_network, self.method.small_image_network
        return next((choice for choice in choices if choice is not None), recipes.SMALL_IMAGES.network)

    def _starts_pretrained(self, source: Any) -> bool:
        if self._pretrained is not None:
            return self._pretrained
        return isinstance(source, str) and (self.task.is_photos or "." in source)

    @property
    def is_pretrained(self) -> bool:
        described = self.method.hparams["network"]
        by_argument = isinstance(described, dict) and described["init_args"].get("pretrained")
        return bool(by_argument or self.encoder) or self._starts_pretrained(self._source(self.task.default_network))

    @property
    def recipe(self) -> recipes.Recipe:
        self.build()
        if self.encoder:
            return recipes.SOLVED if self.method.is_solved else recipes.FROZEN
        return recipes.FINE_TUNING if self.is_pretrained else recipes.from_scratch(self.method.network)

    @cached_property
    def photo_size(self) -> int | None:
        """The side of the input that the network is made for, if it says."""
        if self.is_built:
            return getattr(self.method.members[0], "image_size", None)
        source = self._source(self._default_network(True))
        if self._freezes(True) or source == DEFAULT_ENCODER:
            return PHOTO_SIZE
        with torch.random.fork_rng([]):
            probe = build_network(source, 2, pretrained=False, with_weights=False, image_size=None)
        return getattr(probe, "image_size", None)

    def choose_layout(self, images: Tensor) -> None:
        """From the first images that the network is given."""
        if self._has_layout or self.encoder:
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
