import lightning
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import transforms

import lnoise
from tests.helpers import CLASSES, Tiny, arrays, assert_same, data


@given(st.integers(3, 60), st.integers(1, 20), st.floats(0, 0.9), st.none() | st.integers(1, 9))
def test_splits_are_disjoint_and_an_epoch_covers_the_training_set(count, batch_size, fraction, limit):
    source = arrays(count, side=2)
    datamodule = lnoise.Arrays(source, batch_size=batch_size, val_fraction=fraction, max_per_class=limit, crop=False)
    images, labels, index = map(torch.cat, zip(*datamodule.train_dataloader(), strict=True))
    held_out = datamodule.val_set.index.tolist() if datamodule.val_set else []
    assert len({*index.tolist(), *held_out}) == len(index) + len(held_out) == min(count, 3 * (limit or count))
    assert set(labels.tolist()) == {0, 1, 2}
    assert labels.tolist() == (index % 3).tolist()
    assert_same(images, torch.from_numpy(source["images"])[index].permute(0, 3, 1, 2) / 255)


def test_augmentation_is_a_padded_crop_and_flip_that_changes_each_epoch():
    datamodule = data(train=arrays(30, side=32), batch_size=99)
    loader = datamodule.train_dataloader()
    (images, _, index), (_, _, next_index) = (*loader, *loader)
    assert index.tolist() != next_index.tolist()
    found = set()
    for image, original in zip(images, datamodule.train_set.read(index), strict=True):
        crops = torch.nn.functional.pad(original, [4] * 4).unfold(1, 32, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4)
        (match,) = (torch.stack([crops, crops.flip(-1)]) == image).all((3, 4, 5)).nonzero().tolist()
        found.add(tuple(match))
    assert len(found) > 15
    assert {match[0] for match in found} == {0, 1}
    loader.set_epoch(0)
    assert_same(next(iter(loader))[0], images)


def test_a_plain_loop_learns():
    torch.manual_seed(0)
    datamodule = data(noise=None)
    network = Tiny(datamodule.num_classes)
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(15):
        for images, labels, _index in datamodule.train_dataloader():
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images[:, :]), labels, reduction="sum").backward()
            optimizer.step()
    assert all(torch.equal(network(images).argmax(1), labels) for images, labels, _ in datamodule.test_dataloader())


def test_a_foreign_module_gets_normalised_pairs():
    seen = []

    class Foreign(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = Tiny(3)

        def training_step(self, batch, _):
            images, labels = batch
            seen.append(images)
            return torch.nn.functional.cross_entropy(self.network(images), labels)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    plain = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_progress_bar=False)
    plain.fit(Foreign(), data(with_index=False, normalize=True, crop=False))
    assert_same(torch.std_mean(torch.cat(seen), (0, 2, 3)), (torch.ones(3), torch.zeros(3)), 1e-4)


def test_torchvision_transforms_drop_in():
    pipeline = transforms.Compose([transforms.RandomCrop(6), transforms.ToTensor()])
    datamodule = data(transform=pipeline, eval_transform=transforms.Resize(4))
    assert next(iter(datamodule.train_dataloader()))[0].shape == (16, 3, 6, 6)
    assert next(iter(datamodule.test_dataloader()))[0].shape == (16, 3, 4, 4)
    assert next(iter(torch.utils.data.DataLoader(datamodule.train_set, 5)))[0].shape == (5, 3, 6, 6)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a | {"images": a["images"] / 255},
        lambda a: a | {"images": a["images"].astype(np.float32)},
        lambda a: a | {"images": a["images"].astype(np.int64).transpose(0, 3, 1, 2)},
        lambda a: a | {"labels": a["labels"][:, None].astype(float)},
        lambda a: a | {"labels": a["classes"][a["labels"]]},
        lambda a: a | {"classes": a["classes"].astype("S")},
        lambda a: {key.title(): value for key, value in a.items()},
    ],
)
def test_arrays_as_people_save_them(change):
    np.savez_compressed("a.npz", **change(arrays()))
    datamodule = data(train="a.npz")
    assert (datamodule.train_set.fingerprint(), datamodule.classes) == (data().train_set.fingerprint(), CLASSES)


def test_test_labels_match_by_name():
    test = arrays(4, classes=["blue", "red"])
    assert data(test=test).test_sets[0].labels.tolist() == [2, 0, 2, 0]
    with pytest.raises(lnoise.InputError, match="lacks: pink"):
        data(test=arrays(4, classes=["blue", "pink"])).setup()


def test_digits_need_no_download():
    digits = lnoise.Digits()
    assert (len(digits.train_set), len(digits.val_set), len(digits.test_sets[0]), digits.num_classes) == (
        1294,
        144,
        359,
        10,
    )
