"""Draw a folder of shapes, with some in the wrong folder and some that are no shape, to try the audit on.

python -m experiments.shapes photos
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

# Each shape's number of corners, and how far every other one lies from the centre.
SHAPES = {"circle": (60, 1), "triangle": (3, 1), "square": (4, 1), "star": (10, 0.45), "burst": (28, 0.65)}
SIDE = 256
MISLABELED = 0.15
OUT_OF_SET = 0.12


def draw(shape: str | None, rng: np.random.Generator) -> Image.Image:
    """With no `shape`, a scribble."""
    paper, ink = (ImageColor.getrgb(f"hsl({rng.integers(360)}, 65%, {light}%)") for light in (88, 42))
    picture = Image.new("RGB", (SIDE, SIDE), paper)
    if shape is None:
        ImageDraw.Draw(picture).line(rng.uniform(20, SIDE - 20, 16).tolist(), ink, 9, "curve")
    else:
        corners, inner = SHAPES[shape]
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 2 * np.pi)
        radii = np.resize([1, inner], corners) * rng.uniform(70, 105)
        points = SIDE / 2 + rng.uniform(-20, 20, 2) + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        ImageDraw.Draw(picture).polygon(points.ravel().tolist(), ink)
    return picture.resize((SIDE // 2, SIDE // 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A folder that does not exist yet.")
    folder = parser.parse_args().folder
    rng = np.random.default_rng(0)
    names = list(SHAPES)
    if folder.exists():
        parser.error(f"{folder} exists already")
    for number in range(500):
        label = names[number % len(names)]
        chance = rng.random()
        other = names[(number + rng.integers(1, len(names))) % len(names)]
        shape = None if chance < OUT_OF_SET else other if chance < OUT_OF_SET + MISLABELED else label
        (folder / label).mkdir(parents=True, exist_ok=True)
        draw(shape, rng).save(folder / label / f"{number}.png")


if __name__ == "__main__":
    main()
