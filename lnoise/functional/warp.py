"""Crops and flips as one operation, so that a stored perturbation can follow its image through augmentation."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def warp(images: Tensor, boxes: Tensor, size: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    """Resample each of N x channels x H x W images' box to `size`, with zeros outside the image.

    `boxes` are N x 4. A box is (left, top, right, bottom) in shares of the image; left > right mirrors it.
    """
    left, top, right, bottom = (2 * boxes.to(images.device) - 1).T[..., None]
    down, across = ((torch.arange(length, device=images.device) + 0.5) / length for length in size)
    xs = left + (right - left) * across
    ys = top + (bottom - top) * down
    if mode == "bilinear":
        # As two products, since grid_sample has no deterministic gradient on CUDA.
        return _blend(ys, images, 2) @ images @ _blend(xs, images, 3).mT
    grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    return grid_sample(images, grid.to(images.dtype), mode=mode, align_corners=False)


def _blend(places: Tensor, images: Tensor, dim: int) -> Tensor:
    """N x 1 x outputs x inputs: the share of each row or column of `images` at each of `places`, from -1 to 1."""
    length = images.shape[dim]
    distances = ((places[:, None, :, None] + 1) * length - 1) / 2 - torch.arange(length, device=images.device)
    return (1 - distances.abs()).clamp(min=0).to(images.dtype)
