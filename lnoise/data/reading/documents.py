"""Lists in JSON and XML: plain records, and the exports of Label Studio and CVAT."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from lnoise.data.reading.request import Request
from lnoise.data.reading.sheet import Sheet
from lnoise.data.reading.text import LABEL_STUDIO_COLUMNS, decoded
from lnoise.errors import InputError, require


def read_json(file: Path, request: Request) -> Sheet:
    text, choices = decoded(file, request)
    try:
        is_lines = file.suffix.lower() == ".jsonl"
        content = [json.loads(line) for line in text.split("\n") if line.strip()] if is_lines else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    records = _records(content)
    is_list = records and all(isinstance(record, dict) for record in records)
    require(is_list, f"{file} needs a list of records, one for each image, or a label for each path")
    if all(isinstance(record.get("data"), dict) for record in records):
        records = [_task(record) for record in records]
    sheet = Sheet(pd.DataFrame(records, dtype=object), str(file), file, file.parent, choices=choices)
    sheet.place = lambda row: f"record {row + 1} of {file}"
    sheet.bookkeeping = LABEL_STUDIO_COLUMNS if "annotation_id" in sheet.cells else frozenset()
    return sheet


def _records(content: Any) -> list[Any]:
    if not isinstance(content, dict):
        return content if isinstance(content, list) else []
    if all(isinstance(value, str | int | float | None) for value in content.values()):
        return [{"path": path, "label": label} for path, label in content.items()]
    lists = [value for value in content.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else []


def _task(task: dict[str, Any]) -> dict[str, Any]:
    """A task of Label Studio, with a column of choices for each question. Predictions are not labels."""
    annotations = [found for found in task.get("annotations") or () if not found.get("was_cancelled")]
    final = [found for found in annotations if found.get("ground_truth")] or annotations
    answers: dict[str, dict[str, None]] = {}
    for result in (result for annotation in final for result in annotation.get("result") or ()):
        value = result.get("value") or {}
        chosen = value.get("choices") or [branch[-1] for branch in value.get("taxonomy", ())]
        if chosen:
            answers.setdefault(result.get("from_name", "choice"), {}).update(dict.fromkeys(chosen))
    ids = {"id": task.get("id"), "annotation_id": final[0].get("id") if final else None}
    return ids | task["data"] | {question: list(chosen) for question, chosen in answers.items()}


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
