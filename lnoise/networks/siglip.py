"""What is particular to SigLIP 2 (Tschannen et al., 2025), the encoder that also reads text."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lnoise.errors import loading

# timm's name for the image tower, and the repository that holds both towers.
NAME = "vit_base_patch16_siglip_224.v2_webli"
REPOSITORY = "timm/ViT-B-16-SigLIP2"
# The rows and columns of its grid of positions, those that a smaller image needs most first. The network keeps its
# notes on the whole image at a few places near the edge, which the usual blending of positions wipes out.
POSITIONS = (0, 13, 3, 10, 2, 8, 5, 11, 7, 4, 9, 6, 1, 12)


def _fetched(file: str) -> Path:
    from huggingface_hub import hf_hub_download

    with loading(NAME, "; check the network"):
        return Path(hf_hub_download(REPOSITORY, file))


def _weights(prefix: str) -> dict[str, Tensor]:
    from safetensors import safe_open

    with safe_open(_fetched("open_clip_model.safetensors"), "pt") as file:
        keys = file.keys()
        return {key.removeprefix(prefix): file.get_tensor(key) for key in keys if key.startswith(prefix)}


def load_image_tower(model: Any) -> None:
    """Into timm's model, which may be for another size and have a last layer."""
    weights = _weights("visual.trunk.")
    side = model.patch_embed.grid_size[0]
    chosen = sorted((POSITIONS * math.ceil(side / len(POSITIONS)))[:side])
    grid = weights["pos_embed"].unflatten(1, (len(POSITIONS), -1))
    weights["pos_embed"] = grid[:, chosen][:, :, chosen].flatten(1, 2)
    model.load_state_dict(weights | model.head.state_dict(prefix="head."))


class TextTower:
    """Embeds phrases in the space of the images' features. It is loaded at its first use."""

    @cached_property
    def _network(self) -> Any:
        from open_clip import CustomTextCLIP

        config = json.loads(_fetched("open_clip_config.json").read_bytes())["model_cfg"]
        with torch.device("meta"):
            network = CustomTextCLIP(config["embed_dim"], config["vision_cfg"], config["text_cfg"]).text
        network.load_state_dict(_weights("text."), assign=True)
        return network.eval()

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(_fetched("tokenizer.json")))
        padding = json.loads(_fetched("tokenizer_config.json").read_bytes())["pad_token"]
        # It was trained on phrases of one length, and answers at the last place.
        tokenizer.enable_padding(length=self._network.context_length, pad_id=tokenizer.token_to_id(padding))
        tokenizer.enable_truncation(self._network.context_length)
        return tokenizer

    @torch.no_grad()
    def __call__(self, phrases: Sequence[str], device: torch.device, dtype: torch.dtype) -> Tensor:
        from open_clip.tokenizer import canonicalize_text

        tokens = torch.tensor([self._tokenizer.encode(canonicalize_text(phrase)).ids for phrase in phrases])
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return self._network.to(device)(tokens.to(device))
