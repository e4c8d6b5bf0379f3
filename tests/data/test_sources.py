"""The official formats, on tiny files that a local server hands out."""

import hashlib
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from torchvision import datasets
from torchvision.datasets.utils import calculate_md5

import lnoise
from lnoise.data import sources
from lnoise.data.imagenet32 import read_imagenet32

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), dtype=np.uint8)
ROWS = PIXELS.transpose(0, 3, 1, 2).reshape(6, -1)
LABELS = [0, 1, 1, 0, 1, 0]


def md5(path):
    return hashlib.md5(Path(path).read_bytes()).hexdigest()


@pytest.fixture(params=[("CIFAR10", "labels"), ("CIFAR100", "fine_labels")], ids=lambda param: param[0])
def published(request, server, monkeypatch):
    name, label_key = request.param
    official = getattr(datasets, name)
    folder = Path(official.base_folder)
    folder.mkdir()
    (folder / "batch").write_bytes(pickle.dumps({"data": ROWS, label_key: LABELS}))
    (folder / "meta").write_bytes(pickle.dumps({"names": ["cat", "dog"]}))
    with tarfile.open("served/set.tar.gz", "w:gz") as archive:
        archive.add(folder)
    batches = [["batch", md5(folder / "batch")]]
    meta = {"filename": "meta", "key": "names", "md5": md5(folder / "meta")}
    settings = {"url": f"{server}set.tar.gz", "tgz_md5": md5("served/set.tar.gz"), "meta": meta}
    for key, value in (settings | {"train_list": batches, "test_list": batches}).items():
        monkeypatch.setattr(official, key, value)
    return getattr(lnoise, name)


def test_a_download_is_prepared_once(published):
    published("root").setup()
    shutil.rmtree("served")
    again = published("root")
    assert np.array_equal(again.test_sets[0].images.pixels, PIXELS)
    assert (again.train_set.labels.tolist(), again.classes) == (LABELS, ["cat", "dog"])


def test_a_damaged_or_missing_download_gets_one_line(published):
    Path("served/set.tar.gz").write_bytes(b"half a file")
    with pytest.raises(lnoise.InputError, match="is damaged; delete it"):
        published("root").setup()
    Path("served/set.tar.gz").unlink()
    with pytest.raises(lnoise.InputError, match=r"train\.npz is missing and cannot be downloaded"):
        published("root").setup()


def test_human_labels_are_downloaded_and_checked(published, server, monkeypatch):
    monkeypatch.setattr(sources, "HUMAN_LABELS_URL", server)
    path, given = Path(f"served/CIFAR-{published.__name__[5:]}_human.pt"), np.array([1, 1, 1, 0, 1, 0])

    def publish(clean):
        torch.save({"clean_label": clean, "worse_label": given, "noisy_label": given}, path)
        monkeypatch.setitem(sources.HUMAN_LABELS_MD5, path.name, calculate_md5(path))

    publish(np.array(LABELS))
    assert published("root", noise=lnoise.HumanLabels()).truth.corrupted.tolist() == [True] + [False] * 5
    publish(given)
    with pytest.raises(lnoise.InputError, match="not in the official order"):
        published("other", noise=lnoise.HumanLabels()).setup()
    path.write_bytes(path.read_bytes() + b"changed on the way")
    with pytest.raises(lnoise.InputError, match="is damaged; delete it"):
        published("third", noise=lnoise.HumanLabels()).setup()


def test_svhn(server, monkeypatch):
    scipy.io.savemat(
        "served/t.mat", {"X": PIXELS.transpose(1, 2, 3, 0), "y": np.array([[10], [1], [2], [3], [4], [5]])}
    )
    monkeypatch.setitem(datasets.SVHN.split_list, "train", [f"{server}t.mat", "t.mat", md5("served/t.mat")])
    corpus = sources.prepared(Path("root"), "svhn", "train")
    assert np.array_equal(corpus.images.pixels, PIXELS)
    assert corpus.labels.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("form", ["pickle", "npz"])
def test_imagenet32_in_both_official_forms(form, zipped):
    folder, batch = Path("copy/Imagenet32_train"), {"data": ROWS, "labels": [1, 2, 230, 449, 1000, 8]}
    folder.mkdir(parents=True)
    if form == "npz":
        np.savez(folder / "train_data_batch_1.npz", **batch)
    else:
        (folder / "train_data_batch_1").write_bytes(pickle.dumps(batch | {"mean": ROWS.mean(0)}, protocol=2))
    if zipped:
        shutil.make_archive(folder, "zip", "copy", folder.name)
        shutil.rmtree(folder)
    source = {"images": 0 * PIXELS[:3], "labels": ["airplane", "cat", "dog"]}
    replaced = lnoise.Arrays(source, noise=lnoise.ImageNet32Images(1, Path("copy"))).train_set.images.pixels
    assert {image.numpy().tobytes() for image in replaced} == {PIXELS[row].tobytes() for row in (0, 3, 4)}


def test_a_pickle_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    Path("train_data_batch_1").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(lnoise.InputError, match="is damaged or is not ImageNet32"):
        read_imagenet32(Path())
    assert not Path("ran").exists()
