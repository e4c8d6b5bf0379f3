"""What a program holds: a DataFrame, a Hugging Face data set, a PyTorch data set, or a list of images or paths."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

from lnoise.core.intake import counted
from lnoise.core.labels import classes_of_numbers
from lnoise.data.corpus import corpus_of_arrays
from lnoise.data.images import ArrayImages
from lnoise.data.photos.items import Items, is_image
from lnoise.data.reading import columns
from lnoise.data.reading.documents import records_of
from lnoise.data.reading.lists import samples_of
from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.split_names import says_only_a_split, split_of
from lnoise.data.reading.table import SPLITS, Input, NoLabelsError, SampleTable
from lnoise.errors import require

LABEL = "label"


def read_object(source: Any, request: Request, where: str, names: list[str] | None = None) -> Input:
    """`names` are those of its label numbers, in place of its own."""
    source = [source] if isinstance(source, Image.Image | bytes) else source
    require(
        hasattr(source, "__len__") and len(source), f"{where} needs a length above 0; it is {type(source).__name__}"
    )
    if isinstance(source, Mapping):
        has_splits = any(says_only_a_split(str(key)) for key in source)
        if has_splits or not (records := records_of(dict(source))):
            return _dictionary(source, request, where, names)
        source = records
    if isinstance(source, list) and isinstance(source[0], Mapping) and not any(map(is_image, source[0].values())):
        source = pd.DataFrame(source)
    if isinstance(source, pd.Series | np.ndarray) and source.ndim == 1:
        source = source.tolist()
    if isinstance(source, list | tuple) and isinstance(source[0], str | os.PathLike):
        source = pd.DataFrame({"path": source})
    if isinstance(source, pd.DataFrame):
        sheet = _frame(source, request, where)
    else:
        is_hugging_face = isinstance(getattr(source, "features", None), Mapping)
        sheet = _hugging_face(source, request, where) if is_hugging_face else _items(source, request, where)
    if request.labelled and (names or not isinstance(source, pd.DataFrame)):
        _name_numbers(sheet, request, names)
    return samples_of(sheet, request)


def read_arrays(arrays: dict[str, np.ndarray], where: str, request: Request) -> Input:
    corpus = corpus_of_arrays(arrays, where, request.classes, request.labelled)
    labels = (
        pd.Categorical.from_codes(corpus.labels, pd.Index(corpus.classes, dtype=object)) if corpus.classes else None
    )
    images = Items(cast(ArrayImages, corpus.images).pixels)
    table = SampleTable(images, where, corpus.used, labels, corpus.classes or None)
    return Input(where, {"train": table}, set_aside=list(corpus.set_aside))


def _dictionary(source: Mapping[str, Any], request: Request, where: str, names: list[str] | None) -> Input:
    if not request.labelled:
        key = next((key for key in source if split_of(str(key), request) == "test"), next(iter(source)))
        return read_object(source[key], request, f"{where}[{key!r}]")
    result = Input(where)
    keys = {key: "train" if len(source) == 1 else split_of(str(key), request) for key in source}
    for split in SPLITS:
        for key in [key for key in source if keys.get(key) == split and split not in result.tables][:1]:
            try:
                result.add(split, read_object(source[key], result.knowing(request), f"{where}[{key!r}]", names))
            except NoLabelsError:
                continue
            del keys[key]
    require(result.tables, f"{where} has no labelled split named train, val or test; see the option `splits`")
    result.set_aside += [f"{key!r} with {counted(len(source[key]), 'image')}, as no labelled split" for key in keys]
    return result


def _frame(frame: pd.DataFrame, request: Request, where: str) -> Sheet:
    has_own_index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    sheet = Sheet(frame.reset_index(allow_duplicates=True) if has_own_index else frame, where)
    held = [column for column, values in sheet.sample().items() if any(map(is_image, values))]
    held = [column for column in held if column not in columns.by_name(held, columns.LABEL_NAMES)]
    if column := columns.image_column(held, sheet.cells, where, request):
        sheet.images = Items(sheet.cells[column].tolist())
    sheet.cells = sheet.cells.drop(columns=held)
    return sheet


def _hugging_face(dataset: Any, request: Request, where: str) -> Sheet:
    features = dataset.features
    held = [name for name, kind in features.items() if type(kind).__name__ in ("Image", "Array2D", "Array3D")]
    held = held or [name for name in columns.by_name(features, columns.PATH_NAMES) if not _is_text(features[name])]
    column = columns.image_column(held, features, where, request)
    table = dataset.with_format("arrow")
    cells = table.remove_columns(held)[:].to_pandas().reindex(range(len(dataset)))
    named = {name: dict(enumerate(kind.names)) for name, kind in features.items() if hasattr(kind, "names")}
    sheet = Sheet(cells, where, class_names=named)
    if column:
        paths = _files_behind(table, column) if type(features[column]).__name__ == "Image" else None
        sheet.images = Items(dataset, column, paths=paths)
    return sheet


def _is_text(feature: Any) -> bool:
    return getattr(feature, "dtype", "") in ("string", "large_string")


def _files_behind(table: Any, column: str) -> list[str] | None:
    paths: list[str] = []
    for batch in table.select_columns(column).iter(1000):
        images = batch.column(0).combine_chunks()
        if images.field("bytes").null_count < len(images) or images.field("path").null_count:
            return None
        paths += images.field("path").to_pylist()
    return None if any("://" in path for path in paths) else _whole(paths)


def _whole(paths: list[Any]) -> list[str]:
    return [Path(path).absolute().as_posix() for path in paths]


def _items(dataset: Any, request: Request, where: str) -> Sheet:
    """Their labels are known only once every item has been loaded."""
    image_key, label_key = _keys(dataset, request, where)
    items = Items(dataset, image_key, label_key, _paths_of(dataset))
    if label_key is None:
        return Sheet(pd.DataFrame(index=range(len(dataset))), where, images=items)
    assert request.decode is not None
    request.decode(items)
    column = request.label_column or LABEL
    parts: list[Any] = dataset.datasets if isinstance(dataset, ConcatDataset) else [dataset]
    names = [_own_names(part) for part in parts]
    if all(names) and any(own != names[0] for own in names):
        # Each part numbers its own classes.
        of_item = (own for own, part in zip(names, parts, strict=True) for _ in range(len(part)))
        items.labels = [own.get(label) for own, label in zip(of_item, items.labels, strict=True)]
        names = [{}]
    labels = pd.DataFrame({column: pd.Series(items.labels, dtype=object)})
    named = {column: names[0]} if all(names) else {}
    return Sheet(labels, where, images=items, class_names=named)


def _own_names(dataset: Any) -> dict[int, str]:
    while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    # A target_transform may have renumbered them.
    names = None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)
    return {} if names is None else dict(enumerate(map(str, names)))


def _keys(dataset: Any, request: Request, where: str) -> tuple[Any, Any]:
    """Where an item has its image and its label."""
    for position in range(len(dataset)):
        try:
            item = dataset[position]
        except Exception:  # It is listed as unreadable later.
            continue
        if is_image(item):
            return None, None
        if not isinstance(item, Mapping):
            return 0, 1 if request.labelled and len(item) > 1 else None
        image = columns.image_column([key for key, value in item.items() if is_image(value)], item, where, request)
        label = request.label_column or next(iter(columns.by_name(item, columns.LABEL_NAMES)), None)
        has_both = image and (label in item or not request.labelled)
        require(has_both, f"the items have {', '.join(item)}; name yours with image_key and label_key")
        return image, label if request.labelled else None
    return 0, 1


def _paths_of(dataset: Any) -> list[str] | None:
    """torchvision's sets of files have them under one of these names."""
    if isinstance(dataset, Subset):
        paths = _paths_of(dataset.dataset)
        return paths and [paths[int(position)] for position in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [_paths_of(part) for part in dataset.datasets]
        return [path for part in parts for path in part or ()] if all(parts) else None
    for name in ("samples", "_samples", "_image_files", "_images"):
        found = getattr(dataset, name, None)
        if isinstance(found, list) and len(found) == len(dataset):
            paths = [item[0] if isinstance(item, tuple) else item for item in found]
            if all(isinstance(path, str | Path) for path in paths) and Path(paths[0]).is_file():
                return _whole(paths)
    return None


def _name_numbers(sheet: Sheet, request: Request, names: list[str] | None) -> None:
    """A data set's label numbers are the network's outputs, so they keep their order."""
    wanted = [request.label_column] if request.label_column else columns.by_name(sheet.cells, columns.LABEL_NAMES)
    for column in [column for column in wanted[:1] if column in sheet.cells]:
        values = [value[0] if isinstance(value, tuple) and value else value for value in sheet.distinct(column)[1]]
        numbers = [int(value) for value in values if isinstance(value, int | float) and value >= 0 and value % 1 == 0]
        known = None if request.classes is None or all(map(str.isdecimal, request.classes)) else request.classes
        if names or (numbers and column not in sheet.class_names and known):
            sheet.class_names[column] = dict(enumerate(names or known or ()))
        elif numbers and column not in sheet.class_names and values != [-1, 1] != values[::-1]:
            sheet.class_names[column] = {int(name): name for name in classes_of_numbers(numbers)}
