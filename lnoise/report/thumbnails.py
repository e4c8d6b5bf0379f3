"""The pictures that go into the page."""

import base64
from io import BytesIO

import pandas as pd
from PIL import Image
from torch import Tensor

from lnoise.core.feed import Feed

SIDE = 128
MAX_THUMBNAILS = 3000
# Small arrays have no file that the page could show instead, and take under a kilobyte each.
SMALL_SIDE = 48
MAX_SMALL_THUMBNAILS = 25_000


def data_url(picture: Image.Image) -> str:
    picture = picture.convert("RGB")
    buffer = BytesIO()
    picture.thumbnail((SIDE, SIDE))
    picture.save(buffer, "JPEG", quality=90 if max(picture.size) <= SMALL_SIDE else 70, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def lossless_url(image: Tensor, scale: int = 1) -> str:
    """Of 3 x H x W pixels in [0, 1]."""
    picture = Image.fromarray((image * 255).round().byte().permute(1, 2, 0).cpu().numpy())
    buffer = BytesIO()
    picture.resize((picture.width * scale, picture.height * scale), Image.Resampling.NEAREST).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def thumbnails(table: pd.DataFrame, feed: Feed) -> dict[int, str]:
    """By row of the table: the most suspect of all, and the first of every class and verdict."""
    rows = table[table["verdict"] != "unreadable"]
    limit = MAX_THUMBNAILS
    if feed.root is None and max(feed.view.size) <= SMALL_SIDE:
        limit = min(MAX_SMALL_THUMBNAILS, limit + int((rows["verdict"] != "clean").sum()))
    place = rows.groupby(["given_label", "verdict"]).cumcount()
    place.iloc[: limit - MAX_THUMBNAILS // 2] = -1
    chosen = rows.loc[place.sort_values(kind="stable").index[:limit], "index"]
    return {row: data_url(feed.picture(position)) for row, position in chosen.items()}
