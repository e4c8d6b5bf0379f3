"""ImageFolder, ImageList and FromDatasets."""

import shutil
import unicodedata
from pathlib import Path

import datasets
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import TensorDataset

import lnoise
from tests.helpers import CLASSES, arrays, assert_same, fit, method, own_loader, trainer, write_folder, write_photo

LIST = "path,label\nred/0.jpg,rosé\ngreen/1.jpg,green\nblue/2.jpg,blue\n"


def labelled(split):
    return {path: split.classes[label] for path, label in zip(split.paths(), split.labels[split.index], strict=True)}


def folder(root="photos", **kwargs):
    return lnoise.ImageFolder(root, **{"image_size": 8} | kwargs)


def test_files_are_found_by_content_and_junk_is_passed_over():
    images = ["a b/x.JPG", "a b/x.php", "a b/x.jpg?w=1500", "a b/deep/none", "猫/é.png"]
    junk = [".DS_Store", "猫/._x.jpg", "猫/Thumbs.db", "猫/urls.txt", "__MACOSX/猫/x.jpg", ".ipynb_checkpoints/x.jpg"]
    for path in [*images, *junk, "loose.jpg"]:
        write_photo(f"photos/{path}")
    Path("photos/empty").mkdir()
    Path("photos/猫/loop").symlink_to("../猫")
    with pytest.warns(UserWarning, match="loose.jpg.*not classes: empty"):
        split = folder(val_fraction=0).train_set
    assert labelled(split) == {path: path.split("/")[0] for path in images}
    assert (split.classes, split.unreadable()) == (["a b", "猫"], [])
    assert "猫/é.png" in folder(val_fraction=0.9).train_set.paths()


def test_given_splits_match_classes_by_name():
    write_folder("photos/Train", 9, ["a", "é", "z"])
    write_folder("photos/valid", 2, ["z", unicodedata.normalize("NFD", "é")])
    write_folder("photos/test", 1, ["z"])
    datamodule = folder()
    assert (len(datamodule.train_set), sorted(labelled(datamodule.val_set).values())) == (9, ["z", "é"])
    assert labelled(datamodule.test_sets[0]) == {"test/z/0.jpg": "z"}
    write_photo("photos/test/extra/0.jpg")
    with pytest.raises(lnoise.InputError, match="lacks: extra"):
        folder().setup()


def test_train_can_be_a_class():
    write_folder("photos", 4, ["bus", "train"])
    write_photo("photos/train/more/0.jpg")
    assert folder().classes == ["bus", "train"]


def test_without_a_test_set_the_summary_says_that_labels_are_noisy():
    summary = fit(method("GRIP"), folder(write_folder("photos"))).results.summary
    assert "test_accuracy" not in summary
    assert "labels that may be wrong" in summary["note"]


def test_the_input_size_is_the_networks():
    write_folder("photos", 6)
    datamodule = folder(image_size=None, val_fraction=0)
    assert datamodule.num_classes == 3
    fit(method("CrossEntropy", network="test_resnet", pretrained=False), datamodule, max_epochs=1)
    assert next(iter(datamodule.train_dataloader()))[0].shape[2:] == (160, 160)


@pytest.mark.parametrize(
    "content",
    [
        LIST.encode("utf-8-sig"),
        LIST.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        LIST.replace(",", ";").encode("cp1252"),
        ("My photos, 2026\n\n" + LIST.replace("path,label", "File Name, Class").replace("\n", "\n,,\n")).encode(),
        LIST.partition("\n")[2].replace("/", "\\").encode(),
        b"id,label,path\n" + "".join(f'7,"{b}",{a}\n' for a, b in (r.split(",") for r in LIST.split()[1:])).encode(),
    ],
)
def test_lists_as_people_save_them(content):
    (write_folder("photos", 3) / "list.csv").write_bytes(content)
    split = lnoise.ImageList("photos/list.csv", image_size=8).train_set
    assert labelled(split) == dict(line.split(",") for line in LIST.split()[1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LIST + "red/3.jpg,Blue\n", "differ only in letter case"),
        (LIST + "red/3.jpg,blue, dark\n", "line 5 of list.csv has more cells"),
        (LIST.replace("/", "-"), "`root` says where its images are"),
    ],
)
def test_an_ambiguous_list_names_the_cause(content, message):
    Path("list.csv").write_text(content)
    with pytest.raises(lnoise.InputError, match=message):
        lnoise.ImageList("list.csv", root=write_folder("photos", 4), image_size=8).setup()


def test_a_split_column_and_a_missing_file():
    write_folder("photos", 6)
    rows = ["red/0.jpg,a,train", "gone.jpg,a,", "green/1.jpg,b,Train", "red/3.jpg,A,val", "green/4.jpg,b,test"]
    Path("photos/list.csv").write_text("\n".join(["path,label,split", *rows]))
    datamodule = lnoise.ImageList("photos/list.csv", image_size=8, ignore_case=True)
    with pytest.warns(UserWarning, match="no such file"):
        table = fit(method("GRIP"), datamodule).results.table.sort_values("index")
    assert table[["index", "split"]].values.tolist() == [[0, "train"], [1, "train"], [2, "train"]]
    assert labelled(datamodule.val_set) == {"red/3.jpg": "a"}
    assert labelled(datamodule.test_sets[0]) == {"green/4.jpg": "b"}


def test_groups_and_repeated_files_stay_on_one_side():
    paths = sorted(path.relative_to("photos") for path in write_folder("photos", 24).glob("*/*"))

    @given(st.lists(st.sampled_from(["", *"abcdefgh"]), min_size=26, max_size=26), st.integers(0, 9))
    def check(groups, seed):
        rows = list(zip([*paths, *paths[:2]], groups, strict=True))
        Path("photos/list.csv").write_text("path,label,group\n" + "".join(f"{p},{p.parent},{g}\n" for p, g in rows))
        datamodule = lnoise.ImageList("photos/list.csv", image_size=8, val_fraction=0.3, seed=seed)
        train, val = (split.index.tolist() if split else [] for split in (datamodule.train_set, datamodule.val_set))
        assert {item for n in train for item in rows[n]} & {item for n in val for item in rows[n]} <= {""}
        assert set(labelled(datamodule.train_set).values()) == set(CLASSES)
        assert val or len(set(groups)) < 5

    check()


def test_small_tensors_from_a_data_set_are_arrays():
    datamodule = lnoise.FromDatasets(TensorDataset(*own_loader().dataset.tensors[:2]), classes=CLASSES)
    assert datamodule.train_set.fingerprint() == lnoise.Arrays(arrays()).train_set.fingerprint()
    with pytest.raises(lnoise.InputError, match="must not normalise"):
        lnoise.FromDatasets(TensorDataset(torch.randn(4, 3, 8, 8), torch.arange(4))).setup()


@pytest.mark.parametrize("library", ["torchvision", "huggingface"])
def test_photos_from_a_data_set_equal_the_folders(library):
    source = torchvision.datasets.ImageFolder(write_folder("photos", 9))
    if library == "huggingface":
        features = datasets.Features(img=datasets.Image(), label=datasets.ClassLabel(names=source.classes))
        source = datasets.Dataset.from_dict(
            {"img": [path for path, _ in source.samples], "label": source.targets}, features
        )
    ours, theirs = folder(image_size=24).train_set, lnoise.FromDatasets(source, image_size=24).train_set
    assert theirs.classes == ours.classes
    assert_same([*theirs], [*ours])


def test_a_bad_item_of_a_data_set_is_listed():
    source = torchvision.datasets.ImageFolder(write_folder("photos", 9))
    Path(source.samples[4][0]).write_text("<html>")
    with pytest.warns(UserWarning, match="green/4.jpg"):
        table = fit(method("GRIP"), lnoise.FromDatasets(source, image_size=8)).results.table
    assert table.loc[table["verdict"] == "unreadable", "index"].tolist() == [4]


def test_a_run_resumes_after_its_photos_have_moved_but_not_changed():
    fit(method("MInsCorr"), folder(write_folder("photos")), max_epochs=3)
    shutil.move("photos", "moved")
    assert len(fit(method("MInsCorr"), folder("moved"), "out/last.ckpt").results.history) == 4
    assert torch.load("out/last.ckpt")["callbacks"]["CorrectionSwitch"]["levels"].dtype == torch.int8
    write_photo("moved/red/0.jpg", seed=99)
    with pytest.raises(lnoise.InputError, match="differs in images"):
        fit(method("MInsCorr"), folder("moved"), "out/last.ckpt")


def test_every_scraped_bear_is_read(real_data):
    datamodule = folder(real_data / "web-bears")
    assert (len(datamodule.train_set), len(datamodule.val_set), datamodule.train_set.unreadable()) == (431, 59, [])


def test_splits_without_class_folders_are_not_taken_for_classes():
    with pytest.raises(lnoise.InputError, match="a folder per class"):
        folder(write_folder("photos", 4, ["train", "test"])).setup()


def test_a_checkpoint_brings_its_image_size_to_new_photos():
    fit(method("GRIP"), folder(write_folder("photos")), max_epochs=1)
    new = folder(image_size=None)
    trainer().predict(method("GRIP"), datamodule=new, ckpt_path="out/last.ckpt")
    assert next(iter(new.predict_dataloader()))[0].shape[2:] == (8, 8)
