"""Images of more than 8 bits."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lnoise
from lnoise.storage.checkpoint import decode_task
from tests.helpers import assert_same, fit, method

RAMP = np.linspace(0, 1, 64).reshape(8, 8)
# The second is darker, and has to stay so.
SHADES = {"a/0": RAMP, "b/1": RAMP / 4}


def write(root, convert, suffix="tiff", shades=SHADES):
    for name, shade in shades.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(convert(shade)).save(Path(root, f"{name}.{suffix}"))
    return lnoise.ImageFolder(root, image_size=8, val_fraction=0)


def greys(split):
    return split.read(split.index)[:, 0]


def ten_bits(shade):
    return (shade * 1020).astype(np.uint16)


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (ten_bits, "png"),
        (lambda shade: (shade * 4095).astype(np.uint16), "tiff"),
        (lambda shade: (shade * 65535).astype(np.uint16), "png"),
        (lambda shade: (shade * 3000 - 1000).astype(np.int32), "tiff"),
        (lambda shade: shade.astype(np.float32), "tiff"),
        (lambda shade: (shade * 2 - 1).astype(np.float32), "tiff"),
        (lambda shade: (shade * 900 + 29000).astype(np.uint16), "png"),
    ],
)
def test_a_set_has_one_scale(convert, suffix):
    assert_same(
        greys(write("set", convert, suffix).train_set), torch.tensor(np.stack([*SHADES.values()])).float(), 0.01
    )


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_pixels_without_data_do_not_count(gap):
    holed = {"a/0": np.where(RAMP > 0, RAMP, gap), "b/1": RAMP}
    assert_same(*greys(write("set", lambda shade: shade.astype(np.float32), shades=holed).train_set), 0.02)


def test_sixteen_bit_colour():
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    colours = np.stack([RAMP, RAMP / 2, 1 - RAMP], 2)
    rows = b"".join(b"\0" + row.tobytes() for row in (colours * 4095).astype(">u2"))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
    Path("set/a").mkdir(parents=True)
    Path("set/a/0.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    assert_same(
        lnoise.ImageFolder("set", image_size=8).train_set[0][0], torch.tensor(colours).permute(2, 0, 1).float(), 0.01
    )


def test_the_scale_is_the_training_sets_and_is_stored_with_the_model():
    write("set/train", ten_bits)
    write("set/test", ten_bits, shades={"b/2": RAMP / 4})
    data = lnoise.ImageFolder("set", image_size=8, val_fraction=0)
    fit(model := method("CrossEntropy"), data, max_epochs=1)
    assert greys(data.test_sets[0]).max() == pytest.approx(0.25, abs=0.01)
    assert model.view.steps()["levels"] == [0, 1023]
    together, alone = (
        lnoise.predict("out/last.ckpt", images)["confidence"][0] for images in ("set", "set/test/b/2.tiff")
    )
    assert alone == pytest.approx(together, abs=1e-4)


def test_a_model_of_the_first_format_sees_such_images_as_it_was_trained_on_them():
    saved = (
        b'{"classes": ["a", "b"], "view": {"height": 8, "width": 8, "resize": null}, "photos": true, "mirrors": true}'
    )
    model = method("CrossEntropy")
    model.builder.restore(decode_task(torch.tensor(list(saved))))
    data = write("set", ten_bits)
    data.adapt_to(model)
    assert greys(data.train_set).max() == pytest.approx(1020 / 65535, abs=0.004)
