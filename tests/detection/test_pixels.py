"""What is told from pixels: copies, and poor quality."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_digits
from torchvision.transforms.functional import to_tensor

import lnoise
from lnoise.detection import alignment, copies
from lnoise.detection.quality import with_flaws

CHANGES = {
    "mirrored": ImageOps.mirror,
    "cropped": lambda picture: picture.crop((20, 8, 128, 110)),
    "tilted": lambda picture: picture.rotate(11, Image.Resampling.BILINEAR),
    "framed": lambda picture: ImageOps.expand(picture, 20, "white"),
    "recoloured": lambda picture: ImageEnhance.Brightness(Image.merge("RGB", picture.split()[::-1])).enhance(1.2),
    "resized": lambda picture: picture.resize((50, 40)),
}


def scene(seed):
    """With detail at every scale, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)) for side in (4, 8, 16, 32, 128))
    return Image.fromarray(np.mean([layer.resize((128, 128)) for layer in layers], 0).astype(np.uint8))


def is_copy(first, second):
    correlation, worst = alignment.agreement(*(alignment.in_grey(to_tensor(each)[None]) for each in (first, second)))
    return bool(correlation > copies.LEAST_CORRELATION and worst < copies.WORST_PATCH)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_told_from_another_picture(change):
    for seed in range(3):
        assert is_copy(scene(seed), CHANGES[change](scene(seed)))
        assert not is_copy(scene(seed + 1), CHANGES[change](scene(seed)))


def test_photos_from_a_fixed_camera_are_no_copies():
    first, second = scene(0), scene(0)
    first.paste("black", (40, 40, 56, 56))
    second.paste("white", (70, 60, 86, 76))
    assert not is_copy(first, second)


def test_simple_drawings_that_resemble_one_another_are_no_copies(encoded):
    digits = load_digits()
    images = (digits.images[:600] * 15).astype(np.uint8)
    images[1] = images[0]
    table = lnoise.audit({"images": images, "labels": np.r_[0, 0, digits.target[2:600]]})
    assert 1 <= table["reason"].str.contains("a copy").sum() <= 6


def flaws(pictures, labels):
    feed = lnoise.FromDatasets(list(zip(pictures, labels, strict=True)), image_size=128, val_fraction=0).train_set
    judged = pd.DataFrame({"given_label": labels, "suggested_label": labels, "verdict": "clean", "score": 0.0})
    return with_flaws(judged, [feed])


def test_each_flaw_is_named_and_only_a_blank_is_dropped():
    pictures = [scene(seed) for seed in range(16)]
    pictures[0] = Image.new("RGB", (128, 128), "teal")
    pictures[1] = ImageEnhance.Brightness(pictures[1]).enhance(0.15)
    pictures[2] = pictures[2].filter(ImageFilter.GaussianBlur(3))
    pictures[3] = pictures[3].resize((24, 24))
    table = flaws(pictures, ["a", "b"] * 8)
    assert table["reason"].tolist() == ["blank", "dark", "blurry", "tiny", *[""] * 12]
    assert table["verdict"].tolist() == ["out_of_set", *["clean"] * 15]


def test_what_is_usual_in_its_class_is_no_flaw():
    nights = [ImageEnhance.Brightness(scene(seed)).enhance(0.15) for seed in range(4)]
    pictures = [*map(scene, range(12)), *nights, *[Image.new("RGB", (128, 128))] * 4]
    assert set(flaws(pictures, ["day"] * 12 + ["night"] * 4 + ["empty"] * 4)["reason"]) == {""}
