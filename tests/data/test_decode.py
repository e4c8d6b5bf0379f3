import struct
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lnoise.data.photos import decode as module
from lnoise.data.photos.decode import UnreadableError, decode

ORANGE = (240, 120, 0)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (320, 64, 3), np.uint8))


def saved(picture, form, **options):
    picture.save(buffer := BytesIO(), form, **options)
    return buffer.getvalue()


def plain(mode="RGB", colour=ORANGE):
    return Image.new(mode, (24, 16), colour)


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        *((saved(plain(), form), ORANGE) for form in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")),
        (saved(plain().convert("CMYK"), "JPEG"), ORANGE),
        (saved(plain().quantize(), "PNG"), ORANGE),
        (saved(plain("L", 90), "JPEG"), (90, 90, 90)),
        (saved(plain("RGBA", (0, 0, 0, 0)), "PNG"), (255, 255, 255)),
        (saved(plain("LA", (0, 128)), "PNG"), (127, 127, 127)),
        (saved(plain("P", 0), "GIF", transparency=0), (255, 255, 255)),
        (saved(plain(), "GIF", save_all=True, append_images=[plain(colour="blue")]), ORANGE),
        (saved(plain(), "JPEG") + b"\0" * 999, ORANGE),
    ],
    ids=lambda value: str(value[:12]),
)
def test_the_picture_that_a_viewer_shows(content, colour):
    pixels = decode(content, 99).pixels.numpy()
    assert pixels.shape == (16, 24, 3)
    assert np.abs(pixels.astype(int) - colour).max() <= 3


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_exif_rotation(form):
    picture, exif = plain(colour="black"), Image.Exif()
    picture.paste("white", (0, 0, 8, 8))
    exif[0x0112] = 6
    pixels = decode(saved(picture, form, exif=exif), 99).pixels
    assert pixels.shape == (24, 16, 3)
    assert pixels[2, -2, 0] > 240


def test_a_jpeg_missing_only_its_tail_is_used():
    content = saved(NOISE, "JPEG")
    assert np.array_equal(decode(content[:-100], 99).pixels[:280], decode(content, 99).pixels[:280])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (saved(NOISE, "JPEG")[:5000], "cut short"),
        (saved(NOISE, "PNG")[:5000], "damaged"),
        (saved(plain(), "EPS"), "not an image"),
        # A header alone, so the refusal cannot have come from decoding.
        (b"P5 16000 16000 255 ", "more than 250,000,000 pixels"),
        (b"P5 99000 99000 255 ", "more than 250,000,000 pixels"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_unreadable(content, reason):
    with pytest.raises(UnreadableError, match=reason):
        decode(content, 99)


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setattr(module, "FORMATS", module.FORMATS[:-1])
    with pytest.raises(UnreadableError, match="`heic` extra"):
        decode(saved(plain(), "HEIF"), 99)


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(0, 200), st.binary(min_size=1, max_size=9))
def test_damage_gives_pixels_or_a_reason(form, place, junk):
    content = saved(plain(), form)
    try:
        assert decode(content[:place] + junk + content[place + len(junk) :], 8).pixels.shape[2] == 3
    except UnreadableError as error:
        assert str(error)


def test_odd_exif_tags_print_no_warning():
    # An orientation with two values, and a tag whose data lies past the end.
    tags = struct.pack("<HHHIHHHHII", 2, 0x0112, 3, 2, 1, 1, 0x010F, 2, 99, 9999)
    Path("odd.jpg").write_bytes(saved(plain(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags + bytes(4)))
    # In a process of its own, since pytest replaces the filters.
    script = "from lnoise.data.photos.decode import decode; decode(open('odd.jpg', 'rb').read(), 99)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr == ""


def test_a_rotated_jpeg_with_a_mistyped_tag():
    # The resolution unit is a number, and here it is text.
    tags = struct.pack("<HHHIHHHHI4sI", 2, 0x0112, 3, 1, 6, 0, 0x0128, 2, 3, b"in\0\0", 0)
    content = saved(plain(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags, dpi=(72, 72))
    assert decode(content, 99).pixels.shape == (24, 16, 3)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_a_jpeg_with_a_trailer_with_or_without_an_end_marker(progressive, end):
    picture = NOISE.copy()
    picture.paste((128, 128, 128), (0, 200 if end else 320, 64, 320))
    content = saved(picture, "JPEG", progressive=progressive)
    trailer = b"SEFH\xff\xd8\xff\xc0" + np.random.default_rng(0).bytes(5000) + b"SEFT"
    assert decode(content[:-2] + end + trailer, 99).pixels.equal(decode(content, 99).pixels)
