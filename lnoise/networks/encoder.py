"""Embedding images with a frozen, pretrained network."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from tqdm.auto import tqdm

from lnoise.core import hardware, ranks
from lnoise.core.defaults import DEFAULT_ENCODER, DEFAULT_ENCODER_SIZE
from lnoise.core.feed import Feed
from lnoise.errors import require, require_range
from lnoise.networks import feature_cache
from lnoise.networks.backbone import Backbone
from lnoise.storage.files import cache_folder

# On a CPU, few enough images for their activations to stay in its caches.
PIXELS_PER_THREAD = 16 * 112**2
PIXELS_ON_A_GPU = 512 * 112**2


@dataclass
class Encoder:
    """A timm model, which is loaded only if some image is not in the cache."""

    name: str = DEFAULT_ENCODER
    size: int = DEFAULT_ENCODER_SIZE
    device: torch.device | None = None
    cache_dir: Path | str | None = None

    def __post_init__(self) -> None:
        require_range("image_size", self.size, 16, 1024)
        self.target = self.device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self.dtype = torch.bfloat16 if hardware.has_native_bf16(self.target.type) else torch.float32

    @cached_property
    def network(self) -> nn.Module:
        import timm

        require(timm.is_model(self.name), f"the encoder {self.name!r} is not a timm model, such as {DEFAULT_ENCODER}")
        with torch.random.fork_rng([]):
            backbone = Backbone(0, self.name, pretrained=True, image_size=self.size)
        hardware.keep_freed_memory()
        model: nn.Module = backbone.model.to(self.dtype)
        # The pixels are normalised in float32, and only then rounded.
        model.register_forward_pre_hook(lambda _, inputs: inputs[0].to(self.dtype))
        return backbone.eval().to(self.target, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def _embed(self, images: Tensor) -> Tensor:
        pixels = PIXELS_PER_THREAD * torch.get_num_threads() if self.target.type == "cpu" else PIXELS_ON_A_GPU
        # Apple's GPUs lack this kind of resizing.
        parts = images.to(self.target if self.target.type == "cuda" else "cpu").split(max(1, pixels // self.size**2))
        resized = (
            interpolate(part.float(), (self.size,) * 2, mode="bicubic", antialias=True).clamp(0, 1) for part in parts
        )
        return torch.cat([self.network(part.to(self.target)).float() for part in resized])

    def features(self, feed: Feed, show_progress: bool = True) -> Tensor:
        """N x D on the CPU, for the samples of `feed`. Ranks share the work."""
        # None shows the bar only on a terminal.
        parts = []
        quiet = None if show_progress else True
        with (
            feature_cache.opened(Path(self.cache_dir or cache_folder()), self.name, self.size) as cache,
            tqdm(desc="Embedding", total=len(feed.index), unit="image", leave=False, disable=quiet) as bar,
        ):
            for index, images in feed.batches(feed.index):
                parts.append(ranks.gather(cache.features(images, self._embed).to(self.target), len(index)).cpu())
                bar.update(len(index))
        return torch.cat(parts)
