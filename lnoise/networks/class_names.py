"""What an encoder that reads text makes of the classes' names."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lnoise.core.intake import some
from lnoise.errors import require
from lnoise.networks.encoder import Encoder

PHRASE = "a photo of {}."


def in_words(name: str) -> str:
    """Without the numbers and joints of a name such as `012.Yellow_headed_Blackbird` or `n02085620-Chihuahua`."""
    unnumbered = re.sub(r"^n?\d+[._-]\s*(?=[^\W\d_]{3})", "", name)
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/-]", " ", unnumbered).split())


def name_features(
    encoder: Encoder, classes: list[str], descriptions: Mapping[str, str] | None, device: torch.device
) -> Tensor | None:
    """C x D unit vectors, or None if the encoder reads no text. A class's description takes the place of its name."""
    described = {str(name): str(text) for name, text in (descriptions or {}).items()}
    unknown = [name for name in described if name not in classes]
    require(not unknown, f"`descriptions` names {some(unknown)}, but the classes are {some(classes, 12)}")
    found = encoder.of_phrases([PHRASE.format(described.get(name) or in_words(name)) for name in classes], device)
    require(found is not None or not described, f"{encoder.name} reads no text, so it cannot use `descriptions`")
    return None if found is None else normalize(found)
