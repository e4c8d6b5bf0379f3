import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lnoise
from lnoise.data.imagenet32 import overlapping_labels
from lnoise.storage.npz import write_npz
from tests.helpers import arrays

CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
DAMAGE = [lnoise.Gaussian, lnoise.Corruption, lnoise.Resolution, lnoise.Fog, lnoise.MotionBlur]


def noisy(noise, count=5000, classes=CIFAR10_CLASSES, side=2, **kwargs):
    datamodule = lnoise.Arrays(arrays(count, classes=classes, side=side), noise=noise, val_fraction=0, **kwargs)
    datamodule.setup()
    return datamodule


def transitions(datamodule):
    counts = np.zeros((datamodule.num_classes,) * 2)
    np.add.at(counts, (datamodule.truth.labels, datamodule.train_set.labels), 1)
    return counts / counts.sum(1, keepdims=True)


def test_flips_follow_their_matrices():
    eye = np.eye(10)
    assert transitions(noisy(lnoise.Symmetric(0.45))) == pytest.approx(0.5 * eye + 0.05, abs=0.06)
    assert transitions(noisy(lnoise.PairFlip(0.3))) == pytest.approx(0.7 * eye + 0.3 * np.roll(eye, 1, 1), abs=0.06)
    asymmetric = noisy(lnoise.Asymmetric(0.4))
    assert transitions(asymmetric) == pytest.approx(0.6 * eye + 0.4 * eye[[0, 1, 0, 5, 7, 3, 6, 7, 8, 1]], abs=0.06)
    assert asymmetric.train_set.noise_rate == 0.2
    blocks = noisy(lnoise.Asymmetric(1), 100, [f"c{n}" for n in range(100)]).train_set.labels
    assert blocks[:10].tolist() == [1, 2, 3, 4, 0, 6, 7, 8, 9, 5]


@given(st.sampled_from([lnoise.Symmetric, lnoise.PairFlip, *DAMAGE]), st.floats(0, 1), st.integers(0, 99))
def test_noise_is_seeded_and_the_truth_marks_exactly_what_changed(kind, rate, seed):
    source = arrays(30, side=16)
    original = {key: value.copy() for key, value in source.items()}
    first, second = (lnoise.Arrays(source, noise=kind(rate), seed=seed, val_fraction=0) for _ in range(2))
    assert first.train_set.fingerprint() == second.train_set.fingerprint()
    changed = (first.train_set.images.pixels.numpy() != original["images"]).any((1, 2, 3))
    changed |= first.train_set.labels.numpy() != original["labels"]
    assert first.truth.corrupted.tolist() == changed.tolist()
    assert first.truth.realised_rate == changed.mean()
    assert all(np.array_equal(source[key], original[key]) for key in source)


def test_each_damage_has_its_published_form():
    rng, image = np.random.default_rng(0), np.full((1, 32, 32, 3), 255, np.uint8)
    square = lnoise.Corruption(1).damage(image, rng)[0, :, :, 0] == 0
    assert square[5:21, 5:21].all()
    assert square.sum() == 256
    fog = lnoise.Fog(1).damage(image, rng)[0, :, :, 0] / 255
    assert (fog[16, 16], fog[0, 0]) == pytest.approx((0.5 + 0.104 / 2, 0.5 + 0.149 / 2), abs=0.003)
    # N(0.2, 1) falls below 0 with chance 0.42 and above 1 with chance 0.21.
    noise = lnoise.Gaussian(1).damage(0 * image, rng)
    assert ((noise == 0).mean(), (noise == 255).mean()) == pytest.approx((0.42, 0.21), abs=0.03)
    dot = 0 * image
    dot[0, 10, 16] = 255
    assert np.argwhere(lnoise.MotionBlur(1).damage(dot, rng)[0, :, :, 0]).tolist() == [[10, c] for c in range(9, 24)]
    image[:, :, ::2] = 0
    assert np.ptp(lnoise.Resolution(1).damage(image, rng)[:, :, 8:24]) <= 2


def write_pool(path, labels, classes):
    images = np.broadcast_to(np.asarray(labels, np.uint8)[:, None, None, None], (len(labels), 2, 2, 3)).copy()
    images[:, 0, 0, 0] = np.arange(len(labels))
    write_npz(path, images=images, labels=labels, classes=classes)


def test_open_set_images_come_once_each_from_classes_that_do_not_overlap(tmp_path):
    write_pool(tmp_path / "cifar100/train.npz", np.arange(120) % 4, ["wolf", "pickup_truck", "bus", "frog"])
    datamodule = noisy(lnoise.CIFAR100Images(0.4), 100, root=tmp_path)
    outside = datamodule.train_set.images.pixels[datamodule.truth.out_of_set]
    assert set(outside[:, 1, 1, 1].tolist()) == {0, 2}
    assert len(outside[:, 0, 0, 0].unique()) == 40
    assert datamodule.train_set.labels[datamodule.truth.out_of_set].bincount().tolist() == [4] * 10
    assert torch.equal(datamodule.train_set.labels, torch.arange(100) % 10)
    with pytest.raises(lnoise.InputError, match="needs 40 outside images, but has 30"):
        noisy(lnoise.CIFAR100Images(0.4, strict=True), 100, root=tmp_path)


def test_222_imagenet_classes_overlap_cifar10():
    assert len(set(overlapping_labels(CIFAR10_CLASSES))) == 222


def test_held_out_classes_compose_with_flips():
    names = [f"c{number}" for number in range(100)]
    datamodule = noisy([lnoise.HeldOutClasses(20), lnoise.Symmetric(0.2)], classes=names, test=arrays(200, 1, names, 2))
    assert datamodule.classes == names[:80]
    assert datamodule.train_set.labels.max() == 79
    assert (len(datamodule.train_set), len(datamodule.test_sets[0])) == (5000, 160)
    assert datamodule.truth.expected_rate == 0.36
    assert datamodule.truth.realised_rate == pytest.approx(0.36, abs=0.02)


@pytest.mark.parametrize(("kind", "rate"), [("aggregate", 0.0901), ("random1", 0.1723), ("worst", 0.4021)])
def test_real_human_labels(real_data, kind, rate):
    assert lnoise.CIFAR10(real_data, noise=lnoise.HumanLabels(kind)).truth.realised_rate == pytest.approx(
        rate, abs=1e-4
    )


@pytest.mark.parametrize("kind", [lnoise.SVHNImages, lnoise.CIFAR100Images, lnoise.ImageNet32Images])
def test_real_open_sets(real_data, kind):
    datamodule = lnoise.CIFAR10(real_data, noise=kind(0.4), max_per_class=100)
    assert (len(datamodule.train_set), len(datamodule.val_set), datamodule.truth.out_of_set.sum()) == (900, 100, 400)


def test_real_superclasses(real_data):
    datamodule = lnoise.CIFAR100(real_data, noise=lnoise.SuperclassFlip(1))
    successor = transitions(datamodule)
    assert np.array_equal(np.linalg.matrix_power(successor, 5), np.eye(100))
    assert successor[datamodule.classes.index("beaver"), datamodule.classes.index("dolphin")] == 1
