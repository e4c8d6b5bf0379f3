"""One call from images to a model's predictions, or to an encoder's features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnoise.auditing.inputs import WHOLE, is_arrays, is_datamodule
from lnoise.auditing.run import default_device, named_device
from lnoise.callbacks.predictions import Predictions
from lnoise.core import ranks
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.data import Arrays, ImageList
from lnoise.data.reading.table import NoLabelsError
from lnoise.data.split import Split
from lnoise.errors import require
from lnoise.methods import Method
from lnoise.methods.loading import method_of
from lnoise.networks.encoder import PHOTO_SIZE, encoder_for
from lnoise.storage.checkpoint import SavedRun
from lnoise.training.trainer import Trainer


def predict(
    checkpoint: Path | str | Method,
    images: Any,
    *,
    top_k: int = 3,
    device: str | None = None,
    eval_transform: Callable[..., Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each image: its class, the confidence, whether it fits any class at all, and the runners-up.

    Args:
        checkpoint: Its file, or a trained method.
        images: A file, a folder, a list, shards, a DataFrame, a data set, an array, or a list of paths or of images.
        top_k: How many classes a row lists.
        device: Such as cpu or cuda:1. By default a GPU if there is one.
        eval_transform: Your own, if the model was trained with one.
        options: Those of `ImageList`, such as `root`, `path_column` and `batch_size`.
    """
    if isinstance(checkpoint, Method):
        model = checkpoint
    else:
        saved = SavedRun.read(Path(checkpoint))
        had_transform = saved.data and saved.data["init_args"].get("eval_transform")
        require(eval_transform or not had_transform, "the model was trained with an eval_transform: pass it again")
        model = method_of(saved)
    table = Predictions(top_k)
    place = named_device(device)
    trainer = Trainer(
        accelerator=place.type if place else "auto",
        devices=[place.index] if place and place.type == "cuda" and place.index is not None else 1,
        callbacks=table,
        enable_checkpointing=False,
    )
    data = images if is_datamodule(images) else ImageList(predict=images, eval_transform=eval_transform, **options)
    trainer.predict(model, datamodule=data, return_predictions=False)
    return table.table(as_text=False)


def embed(
    data: Any,
    *,
    encoder: str = DEFAULT_ENCODER,
    image_size: int | None = None,
    cache_dir: Path | str | None = None,
    device: str | None = None,
    show_progress: bool = True,
    **options: Any,
) -> np.ndarray:
    """The audit's features, N x D. Row i is the image with `index` i in the audit's table, or NaN if unreadable.

    The arguments are the audit's, and the two share their cache. The images need no labels.
    """
    place = named_device(device) or default_device()
    side = PHOTO_SIZE if image_size is None else image_size
    feed = _every_image(data, image_size=side, cache_dir=cache_dir, **WHOLE | options)
    with ranks.alone():
        found = encoder_for(feed, encoder, image_size, cache_dir).features(feed, place, show_progress).numpy()
    features = np.full((len(feed.labels), found.shape[1]), np.nan, np.float32)
    features[feed.index.cpu().numpy()] = found
    return features


def _every_image(source: Any, **options: Any) -> Split:
    if is_datamodule(source):
        return source.whole_loader(source.load_train()).dataset
    if is_arrays(source):
        return Arrays(predict=source, batch_size=options["batch_size"]).predict_dataloader().dataset
    data = ImageList(source, **options)
    # A folder's labels decide how its images are numbered. A list's rows are numbered as they stand.
    if isinstance(source, dict) or (isinstance(source, str | Path) and Path(source).is_dir()):
        try:
            return data.train_set
        except NoLabelsError:
            pass
    return data.predict_dataloader().dataset
