"""Parquet files and WebDataset shards."""

import io
import json
import pickle
import tarfile
from pathlib import Path

import datasets
import pandas as pd
import pytest
import torch

import lnoise
from lnoise.data.photos import containers
from tests.data.reading.helpers import BEARS, HELD, KINDS, LABELS, TRAINED, labels_of, opened, read, write_bears
from tests.helpers import assert_same


@pytest.fixture(autouse=True)
def _images():
    write_bears("photos/{kind}/{stem}.jpg")


def content_of(stem):
    return Path(f"photos/{LABELS[stem]}/{stem}.jpg").read_bytes()


def img2dataset(stem, kind):
    fields = {"query": kind, "url": f"http://a/{stem}", "key": stem, "status": "success", "width": 9 + ord(stem[1]) % 2}
    return {"json": json.dumps(fields | {"error_message": None}), "txt": f"a photo of {stem}"}


def write_shard(path, stems, members=img2dataset):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as shard:
        for stem in stems:
            texts = {suffix: text.encode() for suffix, text in members(stem, LABELS[stem]).items()}
            for suffix, content in ({"jpg": content_of(stem)} | texts).items():
                member = tarfile.TarInfo(f"{stem}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def pictures(split):
    return split.read(split.index), split.labels[split.index]


@pytest.mark.parametrize("source", ["shards", "shards/*.tar", "shards/{00000..00001}.tar"])
def test_shards_equal_the_folder(source):
    for number in range(2):
        write_shard(f"shards/{number:05}.tar", list(LABELS)[9 * number :][:9])
        pd.DataFrame({"key": ["x"]}).to_parquet(f"shards/{number:05}.parquet")
    before = sorted(Path("shards").iterdir())
    for cache in (True, False):
        (data := opened(source, cache=cache, cache_dir=f".cache{cache}")).setup()
        assert_same(pictures(pickle.loads(pickle.dumps(data)).train_set), pictures(opened("photos").train_set))
    assert sorted(Path("shards").iterdir()) == before


@pytest.mark.parametrize("names", [("train-0.tar", "val-0.tar"), ("train/0.tar", "validation/0.tar")])
def test_shards_say_their_split(names):
    for name, stems in zip(names, (TRAINED, HELD), strict=True):
        write_shard(f"shards/{name}", stems, lambda _, kind: {"cls": kind})
    assert read("shards") == {"train": TRAINED, "val": HELD}


def test_a_shard_is_indexed_once_until_it_changes(monkeypatch):
    write_shard("a.tar", TRAINED)
    assert read("a.tar") == {"train": TRAINED}
    with monkeypatch.context() as patch:
        patch.delattr(containers.Shard, "_scan")
        assert read("a.tar") == {"train": TRAINED}
    write_shard("a.tar", HELD)
    assert read("a.tar") == {"train": HELD}


def test_a_tar_of_class_folders():
    with tarfile.open("a.tar", "w") as archive:
        archive.add("photos")
    assert read("a.tar") == {"train": LABELS}


@pytest.mark.parametrize("kept", [0.3, 0.5])
@pytest.mark.parametrize("name", ["a.tar", "a.parquet"])
def test_a_file_that_is_cut_short_is_refused(name, kept):
    write_shard("a.tar", LABELS)
    pd.DataFrame({"path": list(LABELS)}).to_parquet("a.parquet")
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(len(content) * kept) // 512 * 512 + 512 * (name == "a.tar")])
    with pytest.raises(lnoise.InputError, match="is damaged"):
        read(name)


def test_a_parquet_table_of_paths():
    rows = [(f"photos/{kind}/{stem}.jpg", KINDS.index(kind), is_held) for stem, kind, is_held in BEARS]
    table = pd.DataFrame(rows, columns=["file", "target", "is_test"]).set_index("file")
    table.iloc[0, 0] = None
    table.to_parquet("a.parquet")
    found = read("a.parquet")
    assert (len(found["train"]), found["test"]) == (11, {stem: str(KINDS.index(kind)) for stem, kind in HELD.items()})


@pytest.mark.parametrize("rows_per_group", [5, 100])
def test_images_within_parquet_are_read_in_any_order(rows_per_group, monkeypatch):
    monkeypatch.setattr(containers, "ROWS_PER_READ", 2)
    table = pd.DataFrame({"jpg": map(content_of, LABELS), "label": LABELS.values()})
    table.to_parquet("a.parquet", row_group_size=rows_per_group)
    order = torch.randperm(18, generator=torch.Generator().manual_seed(0))
    assert_same(
        opened("a.parquet", cache=False, workers=2).train_set.read(order), opened("photos").train_set.read(order)
    )


def test_hugging_faces_parquet_files():
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=KINDS[::-1]))
    for name, stems in (("train", TRAINED), ("test", HELD)):
        rows = {"image": [{"bytes": content_of(stem), "path": None} for stem in stems], "label": list(stems.values())}
        datasets.Dataset.from_dict(rows, features).to_parquet(f"hub/data/{name}-00000-of-00001.parquet")
    data = opened("hub")
    assert data.classes == KINDS[::-1]
    assert list(labels_of(data.train_set).values()) == list(TRAINED.values())
    assert list(labels_of(data.test_sets[0]).values()) == list(HELD.values())


@pytest.mark.parametrize("name", ["a.tar", "a.parquet"])
def test_their_cleaned_list_can_be_trained_on(name, encoded):
    write_shard("a.tar", LABELS)
    urls = [f"http://a/{stem}" for stem in LABELS]
    pd.DataFrame({"jpg": map(content_of, LABELS), "label": LABELS.values(), "url": urls}).to_parquet("a.parquet")
    lnoise.audit(name, "out")
    assert_same(pictures(opened("out/cleaned.csv").train_set), pictures(opened("photos").train_set))
    assert pd.read_csv("out/cleaned.csv")["url"].tolist() == urls


def test_a_samples_mask_is_no_sample():
    write_shard("a.tar", LABELS, lambda _, kind: {"cls": kind, "mask.png": ""})
    assert read("a.tar") == {"train": LABELS}
