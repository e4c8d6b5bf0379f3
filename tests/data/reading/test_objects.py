"""What a program holds: DataFrames, data sets and arrays."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image

import lnoise
from tests.data.reading.helpers import BEARS, HELD, KINDS, LABELS, TRAINED, opened, read, write_bears
from tests.helpers import arrays, assert_same, fit, method

PATHS = [f"photos/{kind}/{stem}.jpg" for stem, kind, _ in BEARS]


@pytest.fixture(autouse=True)
def _images():
    write_bears("photos/{kind}/{stem}.jpg")


def hugging_face(stems, labels=None):
    features = datasets.Features(
        photo=datasets.Image(), bear=datasets.ClassLabel(names=KINDS), stem=datasets.Value("string")
    )
    paths = [str(Path(f"photos/{LABELS[stem]}/{stem}.jpg").resolve()) for stem in stems]
    return datasets.Dataset.from_dict({"photo": paths, "bear": labels or [*stems.values()], "stem": [*stems]}, features)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"where": PATHS, "what": LABELS.values()}, range(100, 118)),
        pd.DataFrame({0: map(Path, PATHS), 1: pd.Categorical(LABELS.values())}),
        pd.DataFrame({"label": LABELS.values()}, PATHS),
        pd.get_dummies(pd.Series(LABELS.values(), PATHS)),
    ],
)
def test_a_dataframe(frame):
    before = frame.copy()
    assert read(frame) == {"train": LABELS}
    pd.testing.assert_frame_equal(frame, before)


def test_an_audit_of_a_dataframe_keeps_its_columns_as_they_are(encoded):
    frame = pd.DataFrame({"path": PATHS, "label": LABELS.values(), "price": np.arange(18) / 7, "tags": [["a", 1]] * 18})
    frame.loc[0, "label"] = None
    table = lnoise.audit(frame, "out").sort_values("index")
    assert table["price"].tolist() == frame["price"].tolist()[1:]
    written = pd.read_csv("out/cleaned.csv", float_precision="round_trip")
    assert (written["price"].tolist(), written["tags"][0]) == (table["price"].tolist(), '["a", 1]')
    assert table.attrs["summary"]["set_aside"] == ["1 image with no label"]


@pytest.mark.parametrize("load", [Image.open, lambda path: Path(path).read_bytes()])
def test_a_dataframe_of_images(load):
    ours = opened(pd.DataFrame({"picture": list(map(load, PATHS)), "label": LABELS.values()}), image_size=60).train_set
    assert_same([*ours], [*opened("photos", image_size=60).train_set])


def test_a_dictionary_of_data_sets():
    splits = {"train": hugging_face(TRAINED), "validation": hugging_face(HELD), "test": hugging_face(HELD, [-1] * 6)}
    with pytest.warns(UserWarning, match="Set aside: 'test' with 6 images"):
        assert read(datasets.DatasetDict(splits)) == {"train": TRAINED, "val": HELD}
    assert len(fit(method("GRIP"), lnoise.FromDatasets(datasets.DatasetDict(splits), image_size=8)).results.table) == 12


@pytest.mark.parametrize("library", ["torchvision", "subset", "huggingface"])
def test_the_audit_of_a_data_set_has_its_paths(library, encoded):
    source = {
        "torchvision": lambda: torchvision.datasets.ImageFolder("photos"),
        "subset": lambda: torch.utils.data.Subset(torchvision.datasets.ImageFolder("photos"), range(17, -1, -1)),
        "huggingface": lambda: hugging_face(LABELS).shuffle(seed=0),
    }[library]()
    table = lnoise.audit(source, "out")
    assert {Path(path).stem: label for path, label in zip(table["path"], table["given_label"], strict=True)} == LABELS
    assert read("out/cleaned.csv") == {"train": LABELS}


@pytest.mark.parametrize(
    ("train", "test", "classes", "expected"),
    [
        ([1, 2, 3], [3], ["1", "2", "3"], "3"),
        ([1999, 2023, 2023], [2023.0], ["1999", "2023"], "2023"),
        (["1", "2", "10"], [2], ["1", "10", "2"], "2"),
        ([1, 2, 10], ["10"], ["1", "2", "10"], "10"),
        (["007", "010", "010"], [7], ["007", "010"], "007"),
        ([-1, 1, 1], [-1], ["-1", "1"], "-1"),
        ([0, 1, 3], [2], ["0", "1", "2", "3"], "2"),
    ],
)
def test_labels_match_by_value(train, test, classes, expected):
    data = lnoise.Arrays(*({"images": arrays(len(labels))["images"], "labels": labels} for labels in (train, test)))
    assert (data.classes, data.classes[data.test_sets[0].labels[0]]) == (classes, expected)


def test_a_test_sets_numbers_mean_what_the_training_sets_do():
    data = lnoise.Arrays(arrays(classes=["1", "2", "0"]), {"images": arrays(1)["images"], "labels": [0]})
    assert data.classes[data.test_sets[0].labels[0]] == "1"


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, np.nan, 1],
        [0, 1, -1, 1],
        np.array(["0", "1", None, "1"]),
        np.array(["0", "1", np.nan, "1"], object),
        ["0", "1", np.nan, "1"],
    ],
)
def test_an_array_may_lack_labels(labels):
    with pytest.warns(UserWarning, match="1 image with no label"):
        split = lnoise.Arrays({"images": arrays(4)["images"], "labels": labels}, val_fraction=0).train_set
    assert (split.classes, split.index.tolist()) == (["0", "1"], [0, 1, 3])


def test_a_run_that_had_an_empty_class_resumes_with_it():
    content = {"images": arrays()["images"], "labels": arrays()["labels"] + 1}
    fit(method("GRIP"), lnoise.Arrays(content | {"classes": [0, 1, 2, 3]}, noise=lnoise.Symmetric(0.2)), max_epochs=1)
    resumed = fit(method("GRIP"), lnoise.Arrays(content, noise=lnoise.Symmetric(0.2)), "out/last.ckpt", max_epochs=2)
    assert resumed.results.summary["classes"] == ["0", "1", "2", "3"]


def test_joined_data_sets_match_their_classes_by_name():
    Path("more").mkdir()
    Path("photos/black").rename("more/black")
    joined = torchvision.datasets.ImageFolder("photos") + torchvision.datasets.ImageFolder("more")
    assert read(joined) == {"train": LABELS}


@pytest.mark.parametrize("form", ["records", "list"])
def test_a_dataframes_plain_forms(form):
    assert read(pd.DataFrame({"path": PATHS, "label": LABELS.values()}).to_dict(form)) == {"train": LABELS}
