"""Folders, as people have them."""

from pathlib import Path

import pytest

import lnoise
from tests.data.reading.helpers import (
    HELD,
    KINDS,
    LABELS,
    TRAINED,
    opened,
    read,
    set_aside,
    write_bears,
    write_list,
)
from tests.helpers import write_folder, write_photo


def write_splits(trained, held):
    write_bears(lambda stem, kind, is_held: f"set/{(held if is_held else trained).format(kind)}/{stem}.jpg")


@pytest.mark.parametrize(
    ("trained", "held", "split"),
    [
        ("training_set/{}", "test_set/{}", "test"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", "test"),
        ("bears/Train/{}", "bears/dev/{}", "val"),
        ("train/{}", "hold-out/{}", "test"),
        ("photos/{}", "val/{}", "val"),
        ("{}/train", "{}/test", "test"),
        ("{}", "{}/holdout", "test"),
        ("{}", "val/{}", "val"),
    ],
)
def test_splits_are_told_by_their_shape(trained, held, split):
    write_splits(trained, held)
    assert read("set") == {"train": TRAINED, split: HELD}


def test_folders_that_could_be_either_are_asked_about():
    write_splits("a/{}", "b/{}")
    with pytest.raises(lnoise.InputError, match=r"classes or splits.*`splits`"):
        read("set")
    assert read("set", splits={"a": "train", "b": "test"}) == {"train": TRAINED, "test": HELD}
    assert opened("set", splits={}).classes == ["a", "b"]


@pytest.mark.parametrize("names", [["bullet_train", "test_tube"], ["train", "test_tube", "bus"], ["dev", "prod"]])
def test_classes_may_have_such_words_in_their_names(names):
    assert opened(write_folder("set", 6, names)).classes == sorted(names)


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ("val", "val/ with 6 images, which no class"),
        ("test/images", "test/ with 6"),
        ("extra/{}", "extra/ with 6 images"),
        (".", "6 files in no class"),
    ],
)
def test_images_that_are_not_used_are_named(held, words):
    write_splits("train/{}", held)
    with pytest.warns(UserWarning, match=f"Set aside: {words}"):
        assert read("set") == {"train": TRAINED}


@pytest.mark.parametrize(
    ("held", "name", "header", "line"),
    [
        ("val", "val.csv", "file,label", "{stem}.jpg,{kind}"),
        ("val", "val/labels.txt", "", "{stem}.jpg {kind}"),
        ("val/images", "val/val_annotations.txt", "", "{stem}.jpg\t{kind}\t{row}\t1{number}"),
    ],
)
def test_a_flat_val_folder_with_a_list(held, name, header, line):
    write_splits("train/{}", held)
    file = Path(write_list(header, line, f"set/{name}"))
    file.write_text("".join(row for row in file.read_text().splitlines(True) if row[:2] not in TRAINED))
    assert read("set") == {"train": TRAINED, "val": HELD}


def test_roboflows_export():
    write_splits("train", "valid")
    Path("set/README.roboflow.txt").write_text("exported")
    for folder, stems in (("train", TRAINED), ("valid", HELD)):
        rows = [f"{stem}.jpg, " + ", ".join(str(int(kind == other)) for other in KINDS) for stem, kind in stems.items()]
        Path(f"set/{folder}/_classes.csv").write_text("\n".join([f"filename, {', '.join(KINDS)}", *rows]))
    assert read("set") == {"train": TRAINED, "val": HELD}


def test_a_competitions_folder():
    write_splits("train_images", "test_images")
    Path("set/labels.csv").write_text("id,breed\n" + "".join(f"{stem},{kind}\n" for stem, kind in TRAINED.items()))
    Path("set/sample_submission.csv").write_text("id,breed\n" + "".join(f"{stem},black\n" for stem in HELD))
    assert read("set") == {"train": TRAINED}
    assert set_aside("set").startswith("test_images/ with 6 images")


def test_a_folder_of_unlabelled_images_is_no_class():
    write_splits("{}", "no_label")
    assert read("set") == {"train": TRAINED}
    assert set_aside("set").startswith("6 images with no label")


def test_each_file_counts_once_whatever_links_there_are():
    write_bears("set/{kind}/{stem}.jpg")
    Path("set/teddy").rename("teddy")
    write_photo("beside.jpg")
    links = {"teddy": "../teddy", "black/up": "..", "black/top": "../..", "black/other": "../grizzly", "again": "black"}
    links |= {"black/self": "self", "grizzly/copy.jpg": "../black/b0.jpg", "above": ".."}
    for link, target in links.items():
        Path("set", link).symlink_to(target)
    assert read("set") == {"train": LABELS}
    assert [row["path"] for row in opened("set").train_set.unreadable()] == ["black/self"]
    assert "5 links to what is read already" in set_aside("set")


def test_letter_case_counts_in_folders_unless_it_is_to_be_ignored():
    write_folder("set/train", 4, ["cat", "dog"])
    write_folder("set/test", 2, ["Cat", "dog"], seed=9)
    with pytest.raises(lnoise.InputError, match=r"lacks: Cat.*`ignore_case`"):
        read("set")
    assert read("set", ignore_case=True)["test"] == {"0": "cat", "1": "dog"}


def test_a_label_column_means_the_list_and_not_the_folders():
    write_splits("train/{}", "val/{}")
    write_list("path,noisy,other", "{stem}.jpg,{number},{kind}", "set/noisy.csv")
    assert "not from noisy.csv" in opened("set").input.choices[-1]
    assert opened("set", label_column="noisy").classes == ["0", "1", "2"]
    assert len(opened("set", label_column="noisy").val_set) == 6


def test_lists_in_a_folder_of_their_own():
    write_bears("set/images/{kind}/{stem}.jpg")
    Path("set/meta").mkdir()
    for name, stems in (("train", TRAINED), ("test", HELD)):
        Path(f"set/meta/{name}.txt").write_text("".join(f"{kind}/{stem}\n" for stem, kind in stems.items()))
    assert read("set") == {"train": TRAINED, "test": HELD}
