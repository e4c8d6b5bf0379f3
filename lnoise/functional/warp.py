"""Crops and flips as one operation, so that a stored perturbation can follow its image through augmentation."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def warp(images: Tensor, boxes: Tensor, size: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    """Resample each image's box to `size`, with zeros outside the image.

    A box is (left, top, right, bottom) in shares of the image; left > right mirrors it.
    """
    left, top, right, bottom = (2 * boxes.to(images.device) - 1).T[..., None]
    down, across = ((torch.arange(length, device=images.device) + 0.5) / length for length in size)
    xs, ys = left + (right - left) * across, top + (bottom - top) * down
    grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    return grid_sample(images, grid.to(images.dtype), mode=mode, align_corners=False)
