"""The web sets, on small trees in the official layouts."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

import lnoise
from lnoise.data import web
from tests.helpers import ROOT, cli, write_folder, write_photo

SYNSETS = [f"n{1440764 + number:08d}" for number in range(52)]
LABELS = [0, 1, 49, 50, 0, 1, 49, 51]


def archive(name, *folders):
    with tarfile.open(f"served/{name}", "w:gz" if name.endswith("gz") else "w") as packed:
        for folder in folders:
            packed.add(folder)
            shutil.rmtree(folder)


@pytest.fixture
def published(server, monkeypatch):
    monkeypatch.setattr(web, "WEBVISION_URL", server)
    monkeypatch.setattr(web, "WEBFG_URL", server)
    Path("info").mkdir()
    Path("info/synsets.txt").write_text("".join(f"{synset} a fish, Piscis\n" for synset in SYNSETS))
    for name, path, folder in (
        ("train_filelist_google", "google/q0001/{}.jpg", ""),
        ("val_filelist", "val{}.jpg", "val_images_256/"),
    ):
        Path(f"info/{name}.txt").write_text("".join(f"{path.format(n)} {label}\n" for n, label in enumerate(LABELS)))
        for number in range(len(LABELS)):
            write_photo(folder + path.format(number), seed=number)
    for split in ("train", "val"):
        write_folder(f"web-bird/{split}", 4, ["001.Black_footed_Albatross", "002.Laysan_Albatross"])
    for name, folder in {
        "info.tar": "info",
        "google_resized_256.tar": "google",
        "val_images_256.tar": "val_images_256",
        "web-bird.tar.gz": "web-bird",
    }.items():
        archive(name, folder)


@pytest.mark.parametrize("folders", [[SYNSETS[1], SYNSETS[49], SYNSETS[50]], ["1", "49", "50"]])
def test_webvision_is_the_first_50_classes_with_two_test_sets(published, folders):
    write_folder("root/ilsvrc12/val", 3, folders)
    datamodule = lnoise.WebVisionMini("root", val_fraction=0)
    assert datamodule.classes == SYNSETS[:50]
    assert [split.labels.tolist() for split in (datamodule.train_set, *datamodule.test_sets)] == [
        [0, 1, 49] * 2
    ] * 2 + [[1, 49]]
    assert len(list(Path("root/google").rglob("*.jpg"))) == 6
    assert next(iter(datamodule.train_dataloader()))[0].shape == (6, 3, 299, 299)


def test_what_is_missing_is_named_with_its_place(published):
    with pytest.warns(UserWarning, match="ILSVRC2012_img_val.tar .* put them in root/ilsvrc12"):
        lnoise.WebVisionMini("root").setup()
    with pytest.raises(lnoise.InputError, match=r"put it at root/web-car\.tar\.gz"):
        lnoise.WebFG496("root", "car").setup()
    Path("root/web-bird.tar.gz").write_bytes(Path("served/web-bird.tar.gz").read_bytes()[:2000])
    with pytest.raises(lnoise.InputError, match="is damaged"):
        lnoise.WebFG496("root").setup()
    assert not Path("root/web-bird").exists()


@pytest.mark.parametrize(
    ("configs", "extra", "metrics"),
    [
        (["recipes/webvision"], ["--trainer.max_epochs=1"], ["test_top5_accuracy", "test_ilsvrc12_top5_accuracy"]),
        (
            ["recipes/webfg", "web/grip_bird"],
            ["--trainer.max_epochs=1", "--model.warm_up_epochs=0"],
            ["test_class_accuracy"],
        ),
    ],
    ids=["InsCorr", "GRIP"],
)
def test_the_papers_recipes_take_real_steps(published, configs, extra, metrics):
    write_folder("root/ilsvrc12/val", 1, SYNSETS)
    small = ["--data.root=root", "--data.image_size=96", "--data.resize=96", "--model.pretrained=false"]
    cli("fit", *(f"--config={ROOT}/experiments/{name}.yaml" for name in configs), *small, *extra)
    summary = json.loads(Path("runs/run_1/summary.json").read_text())
    assert all(0 <= summary[name] <= 1 for name in ("test_accuracy", *metrics))
    assert len(summary["test_accuracy_by_class"]) == len(summary["classes"])
    momenta = torch.load("runs/run_1/last.ckpt", mmap=True)["optimizer_states"][0]["state"]
    assert momenta[max(momenta)]["momentum_buffer"].any()
    shutil.rmtree("runs")
