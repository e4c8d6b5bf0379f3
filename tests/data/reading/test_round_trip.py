"""Whatever list lnoise writes, it reads back exactly, and text in it stays text."""

import csv
import re
import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lnoise
from lnoise.core.samples import Samples
from lnoise.detection.duplicates import Duplicates
from lnoise.report.results import Results
from lnoise.storage.cells import NUMBER
from tests.data.reading.helpers import KINDS, opened, set_aside, write_bears, write_list
from tests.helpers import arrays, cli, summary, write_photo

PIECES = [
    *"aA1 \\\n\r\t\"',;|=+-@[]é猫",
    "cat",
    "Cat",
    "1.0",
    "1.00",
    "NA",
    "None",
    "-1",
    "train",
    "=1+1",
    "\\udce9",
    "path",
]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)


def rows_of(split):
    labels = [split.classes[label] for label in split.labels[split.index]]
    return sorted(zip((split.root / path for path in split.paths()), labels, strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names, or join them")
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.lists(NAMES, min_size=2, max_size=5, unique=True), st.lists(NAMES, min_size=1, max_size=3, unique=True))
def test_any_names_of_classes_and_files(classes, files):
    folder = Path(tempfile.mkdtemp(dir="."))
    for split in ("train", "val"):
        for name in classes:
            for file in files:
                write_photo(folder / "set" / split / name / file, size=(4, 4))
    data = opened(folder / "set")
    samples = Samples(data.train_set, data.val_set, [], data.classes)
    assert set(data.classes) == {unicodedata.normalize("NFC", name) for name in classes}
    # Every image takes the next class.
    given_labels = samples.rows["label"]
    judged = pd.DataFrame({"given_label": given_labels, "suggested_label": np.roll(given_labels, len(files))})
    results = Results(samples, judged.assign(verdict="mislabeled", score=1.0), Duplicates())
    results.write(folder, results.summary("audit", {}))

    cleaned = opened(folder / "cleaned.csv")
    paths = [data.train_set.root / path for path in samples.rows["path"]]
    assert rows_of(cleaned.train_set) == sorted(zip(paths, judged["suggested_label"], strict=True))
    assert rows_of(cleaned.val_set) == rows_of(data.val_set)
    issues = opened(folder / "label_issues.csv", root=folder / "set", label_column="given_label")
    assert rows_of(issues.train_set) == rows_of(data.train_set)
    for delimiter in ",;":
        with (folder / "label_issues.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert delimiter == ";" or not [c for c in cells if re.match("[=+@\t\r-]", c) and not re.fullmatch(NUMBER, c)]


def test_the_cleaned_list_of_arrays_can_be_trained_on(encoded):
    content = arrays(90)
    truth = content["labels"].copy()
    content["labels"][:6] = (truth[:6] + 1) % 3
    np.savez("a.npz", **content)
    lnoise.audit("a.npz", "out", test={name: values[-3:] for name, values in content.items()})
    split = lnoise.Arrays("a.npz", labels="out/cleaned.csv", val_fraction=0).train_set
    assert split.labels[split.index].tolist() == truth[:-3].tolist()
    data = ["--data=Arrays", "--data.train=a.npz", "--data.labels=out/cleaned.csv", "--data.val_fraction=0"]
    cli("fit", *data, "--model=GCE", "--model.network=tests.helpers.Tiny", "--trainer.max_epochs=1")
    assert summary("runs/run_1")["train_samples"] == 87


def test_a_list_from_which_a_whole_class_was_dropped_can_be_trained_on():
    write_bears()
    lines = Path(write_list("path,label,split", "images/{stem}.jpg,{kind},{split}")).read_text().splitlines()
    Path("list.csv").write_text("\n".join(line for line in lines if not line.endswith("teddy,train")))
    assert (opened("list.csv").classes, len(opened("list.csv").test_sets[0])) == (KINDS[:2], 4)
    assert set_aside("list.csv") == "2 held-out images of classes with no training image (teddy)"
