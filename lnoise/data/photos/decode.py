"""From a file's bytes to the picture that a viewer shows."""

import warnings
from contextlib import suppress
from io import BytesIO

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1 << 30
MAX_ASPECT = 8
MAX_MISSING_ROWS = 0.1
# Formats that Pillow hands to other programs, such as EPS, are left out.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "ICO", "JPEG2000"]
JPEG_END = b"\xff\xd9"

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


def decode(content: bytes, short_side: int) -> Tensor:
    """Upright uint8 H x W x 3 pixels, scaled down to `short_side` if they are larger."""
    if not content:
        raise UnreadableError("the file is empty")
    try:
        # With an end marker, a JPEG that was cut short decodes, and its missing rows come out grey.
        is_cut = content.startswith(b"\xff\xd8") and JPEG_END not in content[-64:]
        picture = Image.open(BytesIO(content + JPEG_END if is_cut else content), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture.draft(None, (short_side, short_side))
        picture.load()
        if is_cut and _missing_share(picture) > MAX_MISSING_ROWS:
            raise UnreadableError("the file is cut short")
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


def _missing_share(picture: Image.Image) -> float:
    rows = np.asarray(picture).reshape(picture.height, -1)
    is_filler = ((rows == 128) | (rows == 127)).all(1)
    return float(np.cumprod(is_filler[::-1]).mean())


def pixels_of(picture: Image.Image, short_side: int) -> Tensor:
    if picture.getexif().get(0x0112, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I") or picture.mode == "F":
        values = np.nan_to_num(np.asarray(picture, np.float32))
        white = 65535 if picture.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
        picture = Image.fromarray(np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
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
