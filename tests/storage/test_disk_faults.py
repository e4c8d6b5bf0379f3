"""Outputs that cannot be written, and stored data that is damaged."""

import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch

import lnoise
from tests.helpers import TINY, assert_same, cli, data_arguments, fit, method, refusal, scraped_folder, write_folder

LAST = "--ckpt_path=out/last.ckpt"


@pytest.fixture
def _fitted():
    cli("fit", "--model=GRIP", TINY, *data_arguments(), "--trainer.max_epochs=2", "--trainer.default_root_dir=out")


@contextmanager
def disk_full_after(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "config.yaml"}


@pytest.mark.usefixtures("_fitted")
@pytest.mark.parametrize(
    ("command", "room"),
    [("predict", 200), ("export --out=model.pt2", 4000), ("export --out=model.onnx", 500)],
)
def test_a_full_disk_gets_one_line_and_leaves_nothing(command, room):
    before = contents()
    with disk_full_after(room):
        line = refusal(*command.split(), LAST)
    assert "cannot write" in line
    assert contents() == before


@pytest.mark.usefixtures("_fitted")
def test_a_fit_on_a_full_disk_keeps_its_checkpoint_and_resumes():
    before = Path("out/last.ckpt").read_bytes()
    with disk_full_after(len(before) // 2):
        line = refusal("fit", LAST, "--trainer.max_epochs=3")
    assert "cannot write" in line
    assert Path("out/last.ckpt").read_bytes() == before
    cli("fit", LAST, "--trainer.max_epochs=3")
    assert pd.read_csv("out/metrics.csv")["epoch"].tolist() == [0, 1, 2]


@pytest.mark.usefixtures("_fitted")
@pytest.mark.parametrize("command", ["predict --output.path={}.csv", "export --out={}.pt2"])
def test_an_output_that_is_a_folder_or_read_only_is_refused(command, monkeypatch):
    for folder in ("folder.csv", "folder.pt2", "locked"):
        Path(folder).mkdir()
    assert "it is a folder" in refusal(*command.format("folder").split(), LAST)
    assert "a.npz is not a folder" in refusal(*command.format("a.npz/new").split(), LAST)
    # Permissions do not hold root back.
    monkeypatch.setattr(
        os, "access", lambda path, mode, real=os.access: Path(path).name != "locked" and real(path, mode)
    )
    assert "no permission" in refusal(*command.format("locked/new").split(), LAST)


@pytest.mark.usefixtures("_fitted")
def test_a_zeroed_tensor_in_a_checkpoint_is_noticed():
    weight = torch.load("out/last.ckpt")["state_dict"]["network.4.weight"].numpy().tobytes()
    Path("out/last.ckpt").write_bytes(Path("out/last.ckpt").read_bytes().replace(weight, bytes(len(weight))))
    for command in ("fit", "test", "predict", "export --out=model.pt2"):
        assert "is damaged" in refusal(*command.split(), LAST)
    with pytest.raises(lnoise.InputError, match="is damaged"):
        lnoise.GRIP.load_from_checkpoint("out/last.ckpt")
    with pytest.raises(lnoise.InputError, match="is damaged"):
        fit(method("GRIP"), ckpt_path="out/last.ckpt")


def test_a_zeroed_pixel_cache_is_mended():
    def images():
        train = lnoise.ImageFolder("photos", image_size=12, workers=1).train_set
        return train.read(train.index)

    write_folder("photos")
    whole, (pixels,) = images(), Path(".cache").rglob("pixels*")
    pixels.write_bytes(bytes(pixels.stat().st_size))
    assert_same(images(), whole)
    assert_same(images(), whole)
    assert any(pixels.read_bytes())


def test_a_zeroed_feature_cache_is_mended(encoded):
    scraped_folder("photos")
    whole, (path,) = lnoise.audit("photos"), Path(".cache").rglob("*.sqlite*")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE features SET value = zeroblob(length(value))")
    pd.testing.assert_frame_equal(lnoise.audit("photos"), whole)
    assert sum(encoded) == 2 * 90


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_no_checkpoint_is_replaced_while_it_is_mapped_or_open(monkeypatch):
    """Windows refuses that."""
    replaced = []

    def as_on_windows(source, target, real=os.replace):
        held = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
        assert str(Path(target).resolve()) not in Path("/proc/self/maps").read_text() + "".join(held)
        replaced.append(Path(target).name)
        real(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    cli("fit", TINY, *data_arguments(), "--trainer.max_epochs=2", "--trainer.default_root_dir=out")
    cli("fit", LAST, "--trainer.max_epochs=3")
    assert {"last.ckpt", "best.ckpt"} <= set(replaced)
