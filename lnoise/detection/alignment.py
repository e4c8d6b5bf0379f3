"""Whether two images show one picture, though one be mirrored, cropped, tilted, framed, recoloured or resized."""

import math
from functools import cache
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate

SIDE = 48
SEARCH_SIDE = 16
SCALES = (0.66, 0.81, 1.0, 1.23, 1.5)
SHIFTS = (-0.16, 0.0, 0.16)
TILTS = (-0.18, 0.0, 0.18)
# The side at which each step of refinement is taken.
STEPS = (16, 16, 16, 24, 24, 24, 48, 48)
LEAST_OVERLAP = 0.2
PATCH = 8
PLAIN = 0.03
# The share of each side that is compared. Frames and the corners of a tilt are outside it.
COMPARED = 0.8


def in_grey(images: Tensor) -> Tensor:
    """N x 1 x SIDE x SIDE, from N x C x H x W, without any plain border."""
    grey = images.float().mean(1, keepdim=True)
    spans = [_varying(grey[:, 0].amax(axis) - grey[:, 0].amin(axis)) for axis in (2, 1)]
    crops = (image[None, :, rows, columns] for image, rows, columns in zip(grey, *spans, strict=True))
    return torch.cat([_resized(crop, SIDE) for crop in crops])


def _varying(ranges: Tensor) -> list[slice]:
    """For each image, from the first to the last of its lines that are not of one tone."""
    varies = (ranges > PLAIN * ranges.amax(1, keepdim=True)).byte()
    ends = zip(varies.argmax(1).tolist(), varies.flip(1).argmax(1).tolist(), strict=True)
    return [slice(before, ranges.shape[1] - after) for before, after in ends]


def outline(grey: Tensor) -> Tensor:
    """N x D, whose cosines are high for copies that are recoloured or resized. An encoder sets those far apart."""
    return _detail(_resized(grey, SEARCH_SIDE)).flatten(1)


def agreement(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Of N pairs `in_grey`, once aligned: their detail's correlation, and their worst patch's squared error."""
    details = {side: (_detail(_resized(first, side)), _detail(_resized(second, side))) for side in set(STEPS)}
    warps = _searched(*details[SEARCH_SIDE])
    for side in STEPS:
        warps = _refined(*details[side], warps)
    fixed, moving = details[SIDE]
    moved, inside = _warped(moving, warps, COMPARED)
    inside *= _warped(fixed, torch.eye(3).expand_as(warps), COMPARED)[1]
    fixed, moved = fixed * inside, moved * inside
    correlation = (fixed * moved).sum((1, 2, 3)) / (fixed.norm(dim=(2, 3)) * moved.norm(dim=(2, 3)) + 1e-6)[:, 0]
    overlap = inside.mean((1, 2, 3)) * warps[:, :2, :2].det().abs().clamp(max=1)
    worst = avg_pool2d((fixed - moved).square(), PATCH, PATCH // 2).amax((1, 2, 3))
    return correlation * (overlap > LEAST_OVERLAP), worst


def _resized(images: Tensor, side: int) -> Tensor:
    return interpolate(images, (side, side), mode="bilinear", antialias=True)


def _blurred(images: Tensor, deviation: float) -> Tensor:
    places = torch.arange(images.shape[-1])
    weights = (-(places[:, None] - places).square() / (2 * deviation**2)).softmax(1)
    return weights @ images @ weights.T


def _detail(images: Tensor) -> Tensor:
    """Edges, at a contrast that is about the same everywhere, so that neither tone nor a frame counts for much."""
    edges = _blurred(images, 0.7) - _blurred(images, 2)
    energy = edges.square()
    return edges / (_blurred(energy, 3) + 0.3 * energy.mean((2, 3), keepdim=True) + 1e-8).sqrt()


def _warped(images: Tensor, warps: Tensor, share: float = 1) -> tuple[Tensor, Tensor]:
    """Also which pixels come from within that `share` of the images' sides."""
    grid = affine_grid(warps[:, :2], list(images.shape), align_corners=False)
    inside = (grid.abs().amax(3) < share)[:, None].float()
    return grid_sample(images, grid, padding_mode="border", align_corners=False) * inside, inside


@cache
def _tried_warps() -> Tensor:
    def warp(mirror: int, scale: float, tilt: float, right: float, down: float) -> list[list[float]]:
        along, across = scale * math.cos(tilt), scale * math.sin(tilt)
        return [[mirror * along, -across, right], [mirror * across, along, down], [0, 0, 1]]

    return torch.tensor([warp(*each) for each in product((1, -1), SCALES, TILTS, SHIFTS, SHIFTS)])


def _searched(fixed: Tensor, moving: Tensor) -> Tensor:
    """N x 3 x 3: the best of the tried warps."""
    warps = _tried_warps()
    grid = affine_grid(warps[:, :2], [len(warps), *fixed.shape[1:]], align_corners=False)
    # With the pairs as channels, they all share one grid.
    moved = grid_sample(moving.transpose(0, 1), grid.flatten(1, 2)[None], align_corners=False)[0]
    return warps[((moved @ fixed.flatten(1)[:, :, None])[..., 0] / (moved.norm(dim=2) + 1e-6)).argmax(1)]


def _refined(fixed: Tensor, moving: Tensor, warps: Tensor) -> Tensor:
    """A step of Gauss-Newton, in which pixels that differ much count for little."""
    side = fixed.shape[-1]
    moved, inside = _warped(moving, warps)
    down, right = (slope.flatten(1) * side / 2 for slope in torch.gradient((fixed + moved) / 2, dim=(2, 3)))
    places = (2 * torch.arange(side) + 1) / side - 1
    basis = torch.stack([places.repeat(side), places.repeat_interleave(side), torch.ones(side**2)])
    slopes = torch.cat([right[:, None] * basis, down[:, None] * basis], 1)
    misses = (fixed - moved).flatten(1)
    weighted = slopes * (inside.flatten(1) / (1 + misses.square()))[:, None]
    step = torch.linalg.solve(weighted @ slopes.mT + torch.eye(6), weighted @ misses[:, :, None])
    return warps + warps[:, :, :2] @ step.view(-1, 2, 3)
