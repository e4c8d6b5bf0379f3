"""Strong augmentation and mixup, on a whole batch at once."""

import torch
from torch import Tensor

from lnoise.methods.parts.mixup import mix

MAX_HOLE = 0.5
COLOUR_RANGE = 0.4
DRAWS = 8


def augment_strongly(images: Tensor, share: float, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """About `share` of the images get other colours, a grey hole and part of the image before them.

    `images` are N x 3 x H x W, and `draws` N x DRAWS uniform numbers.
    Returns the images, the share of each that is its own (N x 1), and 1 for each image that is as it was.
    """
    chosen, brightness, contrast, saturation, top, left, hole, mixed = draws.T[..., None, None, None]
    is_chosen = (chosen < share).float()
    brightness, contrast, saturation = (1 + COLOUR_RANGE * (2 * x - 1) for x in (brightness, contrast, saturation))
    changed = mix(images, images.mean(1, keepdim=True), saturation)
    changed = (mix(changed, changed.mean((1, 2, 3), keepdim=True), contrast) * brightness).clamp(0, 1)
    down, across = (torch.linspace(0, 1, side, device=images.device) for side in images.shape[2:])
    in_hole = torch.maximum((down[:, None] - top).abs(), (across - left).abs()) < hole * MAX_HOLE / 2
    changed = mix(changed.masked_fill(in_hole, 0.5), images, is_chosen)
    own = 1 - is_chosen * mixed.square() / 2
    return mix(changed, images.roll(1, 0), own), own.view(-1, 1), 1 - is_chosen.flatten()
