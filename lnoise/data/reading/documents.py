"""Lists in JSON and XML: plain records, and the exports of Label Studio and CVAT."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.text import decoded
from lnoise.errors import InputError, require


def read_json(file: Path, request: Request) -> Sheet:
    text, choices = decoded(file, request)
    lines = [line for line in text.split("\n") if line.strip()]
    is_lines = file.suffix.lower() != ".json" or (len(lines) > 1 and all(line[0] == "{" for line in lines))
    try:
        content = [json.loads(line) for line in lines] if is_lines else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    records = records_of(content)
    is_list = records and all(isinstance(record, dict) for record in records)
    require(is_list, f"{file} needs a list of records, one for each image, or a label for each path")
    bookkeeping: frozenset[str] = frozenset()
    if all(isinstance(record.get("data"), dict) for record in records):
        try:
            answers = [_answers(task) for task in records]
        except (AttributeError, TypeError, IndexError) as error:
            raise InputError(f"{file} lacks its tasks' annotations; export it from Label Studio as JSON") from error
        # What was imported with a task is not what its annotators chose.
        bookkeeping = frozenset({"id"}.union(*(task["data"] for task in records)).difference(*answers))
        records = [
            {"id": task.get("id")} | task["data"] | chosen for task, chosen in zip(records, answers, strict=True)
        ]
    sheet = Sheet(pd.DataFrame(records, dtype=object), str(file), file, file.parent, choices=choices)
    sheet.place = lambda row: f"record {row + 1} of {file}"
    sheet.bookkeeping |= bookkeeping
    return sheet


def records_of(content: Any) -> list[Any]:
    """From records, a label for each path, or columns, as pandas and FiftyOne write them."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) else []
    values = list(content.values())
    if all(np.isscalar(value) or value is None for value in values):
        return [{"path": path, "label": label} for path, label in content.items()]
    if isinstance(labels := content.get("labels"), dict) and "classes" in content:
        names: dict[Any, Any] = dict(enumerate(content["classes"] or ()))
        return [
            {"id": key, "label": names.get(label, label) if np.isscalar(label) else label}
            for key, label in labels.items()
        ]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    are_columns = all(isinstance(value, list | dict) and len(value) == len(values[0]) for value in values)
    if not lists and are_columns and len({*map(type, values)}) == 1:
        return pd.DataFrame(content, dtype=object).to_dict("records")
    return lists[0] if len(lists) == 1 else []


def _answers(task: dict[str, Any]) -> dict[str, list[str]]:
    """The choices for each question of a task in Label Studio. Predictions are not labels."""
    annotations = [found for found in task.get("annotations") or () if not found.get("was_cancelled")]
    final = [found for found in annotations if found.get("ground_truth")] or annotations
    answers: dict[str, dict[str, None]] = {}
    for result in (result for annotation in final for result in annotation.get("result") or ()):
        value = result.get("value") or {}
        chosen = value.get("choices") or [branch[-1] for branch in value.get("taxonomy", ())]
        if chosen:
            answers.setdefault(result.get("from_name", "choice"), {}).update(dict.fromkeys(chosen))
    return {question: list(chosen) for question, chosen in answers.items()}


def read_cvat(file: Path) -> Sheet:
    """CVAT for images 1.1, in which a whole image's label is a tag."""
    try:
        images = ElementTree.parse(file).getroot().findall("image")
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}") from error
    require(images, f"{file} lists no images; export it from CVAT as `CVAT for images 1.1`")
    records = [
        {attribute.get("name"): attribute.text for attribute in image.iterfind("tag/attribute")}
        | {"path": image.get("name"), "label": list(dict.fromkeys(tag.get("label") for tag in image.iterfind("tag")))}
        | {"subset": image.get("subset", "")}
        for image in images
    ]
    cells = pd.DataFrame(records, dtype=object)
    # A task has one subset at most, and a project's is called default until it is set.
    cells["subset"] = cells["subset"].replace("default", "")
    cells = cells if cells["subset"].any() else cells.drop(columns="subset")
    return Sheet(cells, str(file), file, file.parent, lambda row: f"image {images[row].get('name')} of {file}")
