"""Embedding images, and the names of classes, with a frozen, pretrained network."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from tqdm.auto import tqdm

from lnoise.core import hardware, ranks
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.core.feed import Feed
from lnoise.errors import require, require_range
from lnoise.networks import feature_cache, siglip
from lnoise.networks.backbone import Backbone, is_model_name
from lnoise.networks.eight_bit import to_eight_bits
from lnoise.storage.files import cache_folder

PHOTO_SIZE = 192
# Below this, the default encoder breaks down.
SMALL_IMAGE_SIZE = 160
# On a CPU, few enough images for their activations to stay in its caches.
PIXELS_PER_THREAD = 16 * 112**2
PIXELS_ON_A_GPU = 512 * 112**2
IMAGES_AT_ONCE = 256
PHRASES_AT_ONCE = 32


def size_for(feed: Feed, name: str = DEFAULT_ENCODER) -> int:
    """The side at which a feed is embedded by default."""
    if not feed.is_photos:
        return min(PHOTO_SIZE, max(SMALL_IMAGE_SIZE, *feed.view.size))
    return max(SMALL_IMAGE_SIZE, feed.view.height) if name == DEFAULT_ENCODER else feed.view.height


class Resized(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] == (self.size, self.size):
            return images
        return interpolate(images, (self.size, self.size), mode="bicubic", antialias=True).clamp(0, 1)


class Encoder:
    """A pretrained model by its name. It is loaded only if something is not in the cache, and never saved."""

    def __init__(
        self, name: str = DEFAULT_ENCODER, size: int = PHOTO_SIZE, cache_dir: Path | str | None = None
    ) -> None:
        require_range("image_size", size, 16, 1024)
        self.name = name
        self.size = size
        self.cache_dir = cache_dir
        self._loaded: dict[torch.device, nn.Module] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    def backbone(self, pretrained: bool = True) -> Backbone:
        """A new one, in float32."""
        require(is_model_name(self.name), f"the encoder {self.name!r} is not a timm model, such as {DEFAULT_ENCODER}")
        with torch.random.fork_rng([]), torch.inference_mode(False):
            return Backbone(0, self.name, pretrained, self.size).eval().requires_grad_(False)

    @cached_property
    def width(self) -> int:
        """The number of features."""
        with torch.device("meta"):
            return self.backbone(pretrained=False)(torch.zeros(1, 3, self.size, self.size)).shape[1]

    def _network_on(self, device: torch.device) -> nn.Module:
        if device not in self._loaded:
            hardware.keep_freed_memory()
            backbone = self.backbone()
            dtype = _quickest_float(device)
            model: Any = backbone.model.to(dtype)
            # The pixels are normalised in float32, and only then rounded.
            model.register_forward_pre_hook(lambda _, inputs: inputs[0].to(dtype))
            backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            # Other transformers, such as DINOv2, have a few huge activations that 8 bits cannot hold beside the rest.
            if self.name == siglip.NAME and hardware.has_native_int8(device.type):
                to_eight_bits(model.blocks)
            self._loaded[device] = backbone
        return self._loaded[device]

    @torch.no_grad()
    def _embed(self, images: Tensor, device: torch.device) -> Tensor:
        network = self._network_on(device)
        pixels = PIXELS_PER_THREAD * torch.get_num_threads() if device.type == "cpu" else PIXELS_ON_A_GPU
        # Apple's GPUs lack this kind of resizing.
        parts = images.to(device if device.type == "cuda" else "cpu").split(max(1, pixels // self.size**2))
        with torch.autocast(device.type, enabled=False):
            return torch.cat([network(Resized(self.size)(part.float()).to(device)).float() for part in parts])

    def _cache(self) -> AbstractContextManager[feature_cache.FeatureCache]:
        return feature_cache.opened(Path(self.cache_dir or cache_folder()), self.name, self.size)

    def of_images(self, images: Tensor, device: torch.device) -> Tensor:
        """N x D on the CPU, for N x 3 x H x W pixels."""
        with self._cache() as cache:
            return cache.features(feature_cache.keys_of_images(images), lambda rows: self._embed(images[rows], device))

    def features(self, feed: Feed, device: torch.device, show_progress: bool = True) -> Tensor:
        """N x D on the CPU, for the samples of `feed`. Ranks share the work."""
        parts = []
        # None shows the bar only on a terminal.
        quiet = None if show_progress else True
        with tqdm(desc="Embedding", total=len(feed.index), unit="image", leave=False, disable=quiet) as bar:
            size = IMAGES_AT_ONCE // 8 if device.type == "cpu" else IMAGES_AT_ONCE
            for index, images in feed.batches(feed.index, size * ranks.count(), ahead=device.type != "cpu"):
                parts.append(ranks.gather(self.of_images(images, device).to(device), len(index)).cpu())
                bar.update(len(index))
        return torch.cat(parts)

    def of_phrases(self, phrases: Sequence[str], device: torch.device) -> Tensor | None:
        """N x D on the CPU, to compare with images' features by their cosine. None if the encoder reads no text."""
        if self.name != siglip.NAME:
            return None
        tower = siglip.TextTower()

        def embed(rows: list[int]) -> Tensor:
            parts = (rows[first : first + PHRASES_AT_ONCE] for first in range(0, len(rows), PHRASES_AT_ONCE))
            return torch.cat([tower([phrases[row] for row in part], device, _quickest_float(device)) for part in parts])

        with self._cache() as cache:
            return cache.features(feature_cache.keys_of_phrases(phrases), embed)


def encoder_for(feed: Feed, name: str, size: int | None, cache_dir: Path | str | None) -> Encoder:
    """One that judges the images of `feed`, whatever network they are cut for."""
    return Encoder(name, min(PHOTO_SIZE, size_for(feed, name)) if size is None else size, cache_dir)


def _quickest_float(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if hardware.has_native_bf16(device.type) else torch.float32
