"""From a file's bytes to the picture that a viewer shows."""

import re
import struct
import warnings
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

from lnoise.data.photos.levels import Span, as_bytes, deep_colour, has_deep_colour

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1 << 30
MAX_ASPECT = 8
MAX_MISSING_ROWS = 0.1
# Formats that Pillow hands to other programs, such as EPS, are left out.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "ICO", "JPEG2000"]
JPEG_END = b"\xff\xd9"
JPEG_SCAN = 0xDA
JPEG_BETWEEN_SCANS = (0xC4, JPEG_SCAN, 0xDB, 0xDD)
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# By EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    FORMATS.append("HEIF")

# Pillow's own limit is below what phones now take; ours is checked before anything is decoded.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", message="Image size .* exceeds limit", module="PIL")
# The readers remark on every odd tag, which a user can do nothing about.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")


class UnreadableError(Exception):
    """An image that cannot be used, and why."""


class Decoded(NamedTuple):
    """uint8 H x W x 3 pixels. An image of more than 8 bits also has a `span`."""

    pixels: Tensor
    span: Span | None = None


def decode(content: bytes, short_side: int) -> Decoded:
    """Upright, and scaled down to `short_side` if it is larger."""
    if not content:
        raise UnreadableError("the file is empty")
    try:
        picture = _opened(content, short_side)
        if has_deep_colour(picture):
            return _from_values(deep_colour(picture, _opened(content, short_side)), _turn(picture), short_side)
        try:
            picture.load()
        except OSError:
            if picture.format not in ("JPEG", "MPO"):
                raise
            picture = _mended_jpeg(content, short_side)
        return pixels_of(picture, short_side)
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"it has more than {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        is_heic = content[4:8] == b"ftyp" and content[8:11] in (b"hei", b"hev", b"mif") and "HEIF" not in FORMATS
        raise UnreadableError("HEIC needs the `heic` extra" if is_heic else "it is not an image") from error
    except UnreadableError:
        raise
    except Exception as error:  # Decoders raise all sorts on damaged files.
        raise UnreadableError(f"it is damaged: {error}") from error


def _opened(content: bytes, short_side: int) -> ImageFile.ImageFile:
    picture = Image.open(BytesIO(content), formats=FORMATS)
    if picture.width * picture.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    picture.draft(None, (short_side, short_side))
    return picture


def _mended_jpeg(content: bytes, short_side: int) -> ImageFile.ImageFile:
    """With an end marker after its last scan, a JPEG decodes whatever follows. Rows that are missing come out grey."""
    place = 2
    has_scan = False
    while content[place : place + 1] == b"\xff" and len(content) > place + 4:
        kind = content[place + 1]
        if has_scan and kind not in JPEG_BETWEEN_SCANS:
            break
        place += 1 if kind == 0xFF else 2 + int.from_bytes(content[place + 2 : place + 4])
        if kind == JPEG_SCAN:
            has_scan = True
            marker = JPEG_MARKER.search(content, place)
            place = marker.start() if marker else len(content)
    picture = _opened(content[:place] + JPEG_END, short_side)
    rows = np.asarray(picture).reshape(picture.height, -1)
    is_filler = ((rows == 128) | (rows == 127)).all(1)
    if np.cumprod(is_filler[::-1]).mean() > MAX_MISSING_ROWS:
        raise UnreadableError("the file is cut short")
    return picture


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """Pillow's own `exif_transpose` writes the tags anew, which fails if any has the wrong type."""
    try:
        return TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None


def pixels_of(picture: Image.Image, short_side: int) -> Decoded:
    picture.load()
    turn = _turn(picture)
    if picture.mode.startswith("I") or picture.mode == "F":
        return _from_values(np.asarray(picture), turn, short_side)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return Decoded(_upright(picture, turn, short_side))


def _from_values(values: np.ndarray, turn: Image.Transpose | None, short_side: int) -> Decoded:
    pixels, span = as_bytes(values)
    return Decoded(_upright(Image.fromarray(pixels), turn, short_side), span)


def _upright(picture: Image.Image, turn: Image.Transpose | None, short_side: int) -> Tensor:
    picture = picture if turn is None else picture.transpose(turn)
    pixels = torch.from_numpy(np.array(picture if picture.mode == "RGB" else picture.convert("RGB")))
    height, width = pixels.shape[:2]
    scale = min(short_side / min(height, width), MAX_ASPECT * short_side / max(height, width))
    return pixels if scale >= 1 else resized(pixels, (_scaled(height, scale), _scaled(width, scale)))


def _scaled(length: int, scale: float) -> int:
    # Rounded down, as torchvision does.
    return max(1, int(length * scale + 1e-6))


def resized(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """Pillow's bilinear resize, by torch's much quicker kernel for uint8."""
    if pixels.shape[:2] == size:
        return pixels
    image = pixels.contiguous()[None].permute(0, 3, 1, 2)
    return interpolate(image, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
