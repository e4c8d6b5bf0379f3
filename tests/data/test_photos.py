"""The cache, and the views cut from it."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms.functional import to_tensor

import lnoise
from lnoise.data.photos import cache, files
from lnoise.functional.warp import warp
from tests.helpers import assert_same, fit, method, write_folder, write_photo


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded."""
    paths, load = [], files.Files.load
    monkeypatch.setattr(files.Files, "load", lambda self, p, side: paths.append(self.paths[p]) or load(self, p, side))
    write_folder("photos", 12)
    return paths


def opened(**kwargs):
    return lnoise.ImageFolder("photos", **{"image_size": 14, "val_fraction": 0, "workers": 2} | kwargs).train_set


def pictures(**kwargs):
    split = opened(**kwargs)
    return dict(zip(split.paths(), split.read(split.index), strict=True))


def test_each_file_is_decoded_once_and_the_cache_follows_changes(decoded):
    before = sorted(Path("photos").rglob("*"))
    first = pictures()
    assert_same(pictures(), first)
    assert len(decoded) == 12
    assert sorted(Path("photos").rglob("*")) == before
    status = Path("photos/red/0.jpg").stat()
    write_photo("photos/red/0.jpg", seed=50)
    os.utime("photos/red/0.jpg", ns=(status.st_atime_ns, status.st_mtime_ns))
    write_photo("photos/red/new.jpg")
    Path("photos/red/3.jpg").rename("photos/blue/3.jpg")
    Path("photos/red/6.jpg").unlink()
    changed = pictures()
    assert sorted(decoded[12:]) == ["blue/3.jpg", "red/0.jpg", "red/new.jpg"]
    assert_same(changed, pictures(cache_dir="fresh"))


@pytest.mark.parametrize(("name", "lost", "again"), [("records", 50, 2), ("pixels", 10, 12)])
def test_a_cache_cut_short_is_mended(decoded, name, lost, again):
    first = pictures()
    (file,) = Path(".cache").glob(f"*/{name}")
    os.truncate(file, file.stat().st_size - lost)
    assert_same(pictures(), first)
    assert_same(pictures(), first)
    assert len(decoded) == 12 + again


def test_an_interrupted_build_keeps_what_it_finished(decoded, monkeypatch):
    append = cache.Cache._append
    with monkeypatch.context() as patch:
        patch.setattr(cache, "IMAGES_PER_CHUNK", 4)
        patch.setattr(cache, "BYTES_PER_COMMIT", 1)
        patch.setattr(
            cache.Cache, "_append", lambda self, position, *rest: 1 / (position - 6) and append(self, position, *rest)
        )
        with pytest.raises(ZeroDivisionError):
            opened()
    decoded.clear()
    resumed = pictures()
    assert len(decoded) == 8
    assert_same(resumed, pictures(cache_dir="fresh"))


def test_ranks_that_start_together_build_it_once(decoded):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: pictures(), range(3))
    assert_same(others, [first, first])
    assert len(decoded) == 12


def test_a_cache_of_files_that_have_gone_starts_afresh_under_a_running_reader(decoded, monkeypatch):
    running = opened()
    before = running.read(running.index)
    shutil.rmtree("photos")
    write_folder("photos", 3, seed=77)
    monkeypatch.setattr(cache, "BYTES_PER_COMMIT", 0)
    opened()
    assert next(Path(".cache").glob("*/records")).stat().st_size == 3 * cache.RECORD.itemsize
    assert_same(running.read(running.index), before)


def test_without_room_the_files_are_streamed(decoded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9999, 8999, 1000))
        streamed = pictures()
    assert next(Path(".cache").glob("*/pixels")).stat().st_size == 0
    assert_same(pictures(cache=False), streamed)
    assert_same(pictures(), streamed)


def test_a_split_survives_pickling_for_spawned_workers(decoded):
    split = opened()
    assert_same(pickle.loads(pickle.dumps(split))[3], split[3])


def test_the_cache_is_never_among_the_images(decoded):
    with pytest.raises(lnoise.InputError, match="among the images"):
        opened(cache_dir="photos/red/cache")
    assert not Path("photos/red/cache").exists()


@pytest.mark.parametrize("size", [(25, 31), (70, 45), (300, 200)])
@pytest.mark.parametrize("crop", [True, False])
def test_evaluation_sees_what_torchvision_gives(size, crop):
    write_photo("photos/a/0.jpg", size=size)
    steps = [transforms.Resize(32), transforms.CenterCrop(28)] if crop else [transforms.Resize((28, 28))]
    expected = to_tensor(transforms.Compose(steps)(Image.open("photos/a/0.jpg")))
    assert (pictures(image_size=28, resize=32 if crop else None)["a/0.jpg"] - expected).abs().mean() < 0.004


@pytest.mark.parametrize("size", [(96, 64), (64, 200)])
def test_random_crops_are_torchvisions_and_reach_the_whole_picture(size):
    write_photo("photos/a/0.jpg", size=size)
    torch.manual_seed(0)
    split = opened(image_size=60, resize=64, min_crop_area=0.08, flip=False)
    boxes = split.boxes(torch.zeros(3000).long()) * torch.tensor(size * 2)
    drawn = [transforms.RandomResizedCrop.get_params(torch.empty(size[::-1]), (0.08, 1), (3 / 4, 4 / 3)) for _ in boxes]
    theirs = torch.tensor([[left, top, left + width, top + height] for top, left, height, width in drawn]).float()
    torch.testing.assert_close(torch.std_mean(boxes, 0), torch.std_mean(theirs, 0), atol=2, rtol=0.03)
    assert [*boxes.amin(0)[:2].round(), *boxes.amax(0)[2:].round()] == [0, 0, *size]


@pytest.mark.parametrize("settings", [{}, {"min_crop_area": None}, {"crop": False}])
def test_warping_the_whole_picture_gives_the_loaders_view(decoded, settings):
    split = opened(image_size=32, **settings)
    boxes = split.boxes(split.index, (0, 0))
    whole = split.read(split.index, torch.tensor([[0.0, 0, 1, 1]] * 12))
    assert (warp(whole, boxes, (32, 32)) - split.read(split.index, boxes))[..., 1:-1, 1:-1].abs().mean() < 0.005
    assert 0 < (boxes[:, 0] > boxes[:, 2]).sum() < 12


def test_flips_and_crops_can_be_turned_off(decoded):
    datamodule = lnoise.ImageFolder("photos", image_size=14, crop=False, flip=False)
    images, _, index = next(iter(datamodule.train_dataloader()))
    assert_same(images, datamodule.train_set.read(index))


@pytest.mark.parametrize("kind", ["Gaussian", "Corruption", "Resolution", "Fog", "MotionBlur", "OwnImages"])
def test_image_noise_on_photos_is_fixed_and_marked(decoded, kind):
    noise = getattr(lnoise, kind)(0.5, *[write_folder("outside", 9, seed=70)] * (kind == "OwnImages"))
    clean, noisy = pictures(), pictures(noise=noise)
    assert_same(pictures(noise=noise), noisy)
    truth = lnoise.ImageFolder("photos", image_size=14, noise=noise).truth
    assert [not torch.equal(clean[path], noisy[path]) for path in clean] == truth.corrupted.tolist()
    assert truth.realised_rate == 0.5


def test_by_default_the_edges_of_a_wide_picture_are_seen():
    Path("photos/a").mkdir(parents=True)
    picture = Image.new("RGB", (300, 100))
    picture.paste("white", (0, 0, 60, 100))
    picture.save("photos/a/0.png")
    split = opened(image_size=20)
    assert split.read(split.index).mean() == pytest.approx(0.2, abs=0.01)
    torch.manual_seed(0)
    index = torch.zeros(200).long()
    assert (split.read(index, split.boxes(index)).amax((1, 2, 3)) > 0.9).float().mean() > 0.7


def test_a_run_keeps_the_view_that_it_began_with():
    write_folder("photos")
    fit(method("GRIP"), lnoise.ImageFolder("photos", image_size=14, resize=16), max_epochs=1)
    fit(model := method("GRIP"), lnoise.ImageFolder("photos", image_size=14), "out/last.ckpt", max_epochs=2)
    assert model.view.resize == 16
