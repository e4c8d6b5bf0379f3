"""The part of a method that holds a network: building it, evaluating it, and keeping it in checkpoints."""

import inspect
import json
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor, nn

from lnoise import allowed, health, ranks, seeds, specs
from lnoise.batch import Batch, evaluating
from lnoise.checkpoint_file import FORMAT_VERSION, require_whole, saved_state
from lnoise.errors import require, require_range
from lnoise.feed import Feed, require_batch_form, require_labels, whole_batch_size
from lnoise.networks import FastCNN
from lnoise.networks.build import (
    EachMember,
    Ensemble,
    NetworkCallable,
    build_network,
    named_class,
    prefer_channels_last,
    strides_over_one_pixel,
)
from lnoise.predictor import Prediction, Predictor
from lnoise.recipes import FINE_TUNING, SHORT, SMALL_IMAGES, Recipe
from lnoise.scores import Scores
from lnoise.view import View

AUTOCAST_TYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Classifier(LightningModule):
    """A network that is built once the data has told it the classes.

    Args:
        network: CNN7, FastCNN, a timm name such as resnet18, torchvision/NAME, or a class or function that takes the
            class count. From Python, also a ready-made module. It gets pixels in [0, 1]. By default a pretrained
            ConvNeXt-Atto for photos; for small images FastCNN in Triage, and CNN7 in the other methods.
        pretrained: Whether a network given by name starts from published weights, and so is fine-tuned. By default it
            does on photos, and where the name has a weights tag, as resnet18.a1_in1k has.
        num_classes: The number of classes. By default it comes from the data.
    """

    network: nn.Module
    network_count = 1
    # The method that this one equals in its first phase, and whose checkpoints it can resume from.
    continues: str | None = None
    small_image_network: Any = SMALL_IMAGES.network

    def __init__(
        self,
        network: NetworkCallable | str | None = None,
        pretrained: bool | None = None,
        num_classes: int | None = None,
    ) -> None:
        super().__init__()
        require_range("num_classes", num_classes, 2)
        allowed.trust(type(self))
        source = named_class(network)
        arguments = specs.constructor_arguments(inspect.currentframe(), Classifier)
        self.hparams.update(arguments | {"network": specs.describe(source)})
        # In a list, so that a ready-made module is not registered twice.
        self._sources: list[Any] = [source]
        self._pretrained = pretrained
        self.classes: list[str] = [str(number) for number in range(num_classes or 0)]
        self.view: View | None = None
        self.is_photos, self.mirrors = False, False
        # What tells "none of these"; RunResults makes it when a fit ends.
        self.calibration: dict[str, Tensor] | None = None
        self.health: health.Health | None = None
        # What is wrong with relying on these weights, if anything.
        self.caution: str | None = None
        self._probe_size: int | None = 0
        self.seed = int(torch.randint(2**31, ()))
        self._layout_chosen = self._needs_float32_on_cpu = False
        self._scores: dict[str, Scores] = {}

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        if isinstance(checkpoint_path, str | Path) and Path(checkpoint_path).is_file():
            require_whole(Path(checkpoint_path))
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def is_built(self) -> bool:
        return "network" in self._modules

    @property
    def members(self) -> list[nn.Module]:
        """Each network by itself."""
        network = getattr(self.network, "_orig_mod", self.network)
        return list(network) if isinstance(network, Ensemble) else [self.network]

    def forward(self, images: Tensor) -> Tensor:
        """Logits for pixels in [0, 1]."""
        self.build()
        return self.network(images)

    def build(self, with_weights: bool = True) -> None:
        """Make the network, if it is not there yet."""
        if self.is_built:
            return
        require(self.classes, "the model has no classes yet: fit it, load a checkpoint or pass num_classes")
        source = self._sources[0]
        if isinstance(source, nn.Module):
            # The user's module is the one that gets trained; a copy remembers how it started.
            self._sources[0] = deepcopy(source)
        self.network = self.fresh_network(0, with_weights, source if isinstance(source, nn.Module) else None)

    def fresh_network(self, number: int, with_weights: bool = True, first: nn.Module | None = None) -> nn.Module:
        """An untrained network, the same on every rank and different for each `number`."""
        source, size = self._source(self.is_photos), self.view.height if self.is_photos and self.view else None
        pretrained = self._starts_pretrained(source)
        members = [] if first is None else [first]
        with torch.inference_mode(False), seeds.seeded_torch(torch.device("cpu"), self.seed, seeds.WEIGHTS, number):
            for place in range(len(members), self.network_count):
                members.append(build_network(source, self.num_classes, pretrained, with_weights, size, place > 0))
            for member in members:
                self.adapt_network(member)
        return members[0] if len(members) == 1 else Ensemble(members)

    def adapt_network(self, network: nn.Module) -> None:
        """Change a newly built network in place, for a method that needs its own last layer."""

    def _source(self, is_photos: bool) -> Any:
        default = FINE_TUNING.network if is_photos else self.small_image_network
        return default if self._sources[0] is None else self._sources[0]

    def _starts_pretrained(self, source: Any) -> bool:
        if self._pretrained is not None:
            return self._pretrained
        return isinstance(source, str) and (self.is_photos or "." in source)

    @property
    def recipe(self) -> Recipe:
        """Fine-tuning for a network that starts from published weights, or else one for training from scratch."""
        described = self.hparams["network"]
        by_argument = isinstance(described, dict) and described["init_args"].get("pretrained")
        if by_argument or self._starts_pretrained(self._source(self.is_photos)):
            return FINE_TUNING
        self.build()
        return SHORT if any(isinstance(layer, SHORT.network) for layer in self.network.modules()) else SMALL_IMAGES

    def photo_size(self) -> int | None:
        """The side of the input that the network is made for, if it says."""
        if self._probe_size == 0:
            with torch.random.fork_rng([]):
                probe = self.members[0] if self.is_built else build_network(self._source(True), 2, False, False, None)
            self._probe_size = getattr(probe, "image_size", None)
        return self._probe_size

    def adopt_classes(self, feed: Feed) -> None:
        """Take the classes from the data, or check that they are the ones that the model has."""
        labels = feed.labels[feed.index].cpu()
        if feed.classes is None:
            self.classes = self.classes or [str(number) for number in range(int(labels.max()) + 1)]
            require_labels(labels.numpy(), self.num_classes, "the data")
        else:
            require(self._may_be(feed.classes), _other_classes(self.classes, feed.classes))
            self.classes = feed.classes
        require(self.num_classes >= 2, "the data has only one class; a classifier needs two or more")

    def adopt(self, feed: Feed) -> None:
        """Take the classes and the view from the training data, and build the network for them."""
        self.adopt_classes(feed)
        self.is_photos = self.is_photos if self.is_built else feed.is_photos
        self.view = feed.view
        self.build()
        self._set_mirrors(feed.flip)

    def _set_mirrors(self, mirrors: bool) -> None:
        self.mirrors = mirrors
        for layer in self.network.modules():
            if isinstance(layer, FastCNN):
                layer.mirrors = mirrors

    def choose_layout(self, images: Tensor) -> None:
        if not self._layout_chosen:
            outputs = prefer_channels_last(self.network, self.as_input(images[:1])).shape[1:]
            require(
                outputs == (self.num_classes,), f"the network gives {[*outputs]} outputs for {self.num_classes} classes"
            )
            self._needs_float32_on_cpu = strides_over_one_pixel(self.network, self.as_input(images[:1]))
            self._layout_chosen = True

    @property
    def autocast_to(self) -> torch.dtype | None:
        if self._trainer is None or (self._needs_float32_on_cpu and self.device.type == "cpu"):
            return None
        return AUTOCAST_TYPES.get(str(self.trainer.precision))

    def as_input(self, images: Tensor) -> Tensor:
        return images.to(next(self.network.parameters()))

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

    @torch.no_grad()
    def logits_of(self, feed: Feed, network: nn.Module | None = None, index: Tensor | None = None) -> Tensor:
        """Logits for the evaluation view of each sample of `feed`, or of `index`. The network is left as it was."""
        network = self.network if network is None else network
        ranks.share_buffers(network)
        with evaluating(network):
            batches = (
                Batch(self.as_input(images), part, part, self.autocast_to)
                for part, images in feed.batches(feed.index if index is None else index)
            )
            return torch.cat([batch.through(network) for batch in batches])

    def _each_member(self) -> nn.Module:
        return EachMember(self.members) if self.network_count > 1 else self.network

    def score(self, feed: Feed) -> Scores:
        return self.scores_of(self.logits_of(feed, self._each_member()), feed)

    def scores_of(self, logits: Tensor, feed: Feed) -> Scores:
        scores = Scores(self.num_classes, self.device)
        scores.add(logits, feed.labels[feed.index].to(self.device))
        return scores

    def setup(self, stage: str) -> None:
        ranks.follow(self.trainer)
        datamodule = getattr(self.trainer, "datamodule", None)
        if not self.is_built and stage != "predict" and hasattr(datamodule, "train_set"):
            self.adopt(datamodule.train_set)  # type: ignore[union-attr]
        elif self.classes and not self.is_built and datamodule is None:
            self.build()

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._evaluate("val", self.trainer.val_dataloaders, batch, batch_idx, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._evaluate("test", self.trainer.test_dataloaders, batch, batch_idx, dataloader_idx)

    def on_predict_start(self) -> None:
        if self.caution:
            rank_zero_warn(self.caution)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Prediction:
        """Class probabilities for this rank's images, and which of them fit no class."""
        images = batch if isinstance(batch, Tensor) else batch[0]
        self.choose_layout(images)
        return Prediction(*Predictor(self.network, self.calibration)(images))

    def _evaluate(self, prefix: str, loaders: Any, own_batch: Any, batch_number: int, loader_number: int) -> None:
        loader = loaders[loader_number] if isinstance(loaders, list | tuple) else loaders
        feed = loader.dataset
        if batch_number == 0 and isinstance(feed, Feed):
            self.adopt_classes(feed)
        batch = self.whole_batch(own_batch, loader, batch_number)
        if not isinstance(feed, Feed):
            require_labels(batch.labels.cpu().numpy(), self.num_classes, f"{prefix} batch {batch_number}")
        if loader_number:
            prefix = f"{prefix}_{feed.name if isinstance(feed, Feed) else loader_number}"
        if batch_number == 0:
            self._scores[prefix] = Scores(self.num_classes, self.device)
        self._scores[prefix].add(batch.through(self._each_member()), batch.labels)

    def on_validation_epoch_end(self) -> None:
        for prefix, scores in self._scores.items():
            self.report(scores.summary(prefix))
        self._scores = {}

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def report(self, values: dict[str, Any]) -> None:
        """Log an epoch's figures, which are the same on every rank."""
        for name, value in values.items():
            shown = name in ("train_loss", "val_accuracy")
            self.log(name, float(value), prog_bar=shown, sync_dist=True, reduce_fx="max", add_dataloader_idx=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {_eager(key): value for key, value in checkpoint["state_dict"].items()}
        checkpoint["hyper_parameters"] = dict(self.hparams)
        if (saved_data := getattr(getattr(self.trainer, "datamodule", None), "description", None)) is not None:
            checkpoint["lnoise_data"] = saved_data
        checkpoint["lnoise"] = {"format": FORMAT_VERSION, "method": specs.path_of(type(self)), "seed": self.seed}
        checkpoint["lnoise"]["calibration"] = self.calibration
        checkpoint["lnoise"]["health"] = self.health and vars(self.health)

    def get_extra_state(self) -> Tensor:
        """What it takes to build the network, so that a state dict alone loads into a new method."""
        view = self.view and vars(self.view)
        text = json.dumps({"classes": self.classes, "view": view, "photos": self.is_photos, "mirrors": self.mirrors})
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        saved = json.loads(bytes(state.tolist()))
        require(self._may_be(saved["classes"]), _other_classes(saved["classes"], self.classes))
        self.classes, self.is_photos = saved["classes"], saved["photos"]
        self.view = saved["view"] and View(**saved["view"])
        self.build(with_weights=False)
        self._set_mirrors(saved.get("mirrors", False))

    def _may_be(self, classes: list[str]) -> bool:
        return self.classes in ([], classes, [str(number) for number in range(len(classes))])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = saved_state(checkpoint)
        self.seed, self.calibration = saved["seed"], saved["calibration"]
        self.health = health.Health(**saved["health"]) if saved.get("health") else None
        self.caution = health.caution(checkpoint)
        self.set_extra_state(checkpoint["state_dict"]["_extra_state"])
        datamodule = getattr(self._trainer, "datamodule", None)
        if datamodule is not None and hasattr(datamodule, "adapt_to") and self.trainer.state.fn != "fit":
            # Lightning sets the data up first, before the view that the model was trained with is known.
            datamodule.adapt_to(self)
        keys = {_eager(key): key for key in self.state_dict()}
        checkpoint["state_dict"] = {keys.get(key, key): value for key, value in checkpoint["state_dict"].items()}

    def require_same_settings(self, checkpoint: dict[str, Any]) -> None:
        """Refuse a checkpoint of another method or other arguments, since either side would have to be ignored."""
        method = saved_state(checkpoint)["method"].rpartition(".")[2]
        require(
            method in (type(self).__name__, self.continues),
            f"the checkpoint is of {method}, not of {type(self).__name__}",
        )
        for name, saved in checkpoint["hyper_parameters"].items():
            given = self.hparams.get(name, saved)
            require(
                given == saved or specs.UNSAVED in (given, saved),
                f"`{name}` is {given}, but the checkpoint was trained with {saved}; leave it out or start a new run",
            )


def _eager(key: str) -> str:
    return key.replace("_orig_mod.", "")


def _other_classes(model: list[str], data: list[str]) -> str:
    different = sorted(set(model) ^ set(data))[:5]
    cause = f"only one of them has {', '.join(different)}" if different else "they are in another order"
    return f"the model's {len(model)} classes are not the data's {len(data)}: {cause}"
