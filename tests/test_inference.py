"""`lnoise.predict`, `lnoise.embed`, and `lnoise test` on any labelled images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torchvision
from PIL import Image

import lnoise
from tests.helpers import CLASSES, TINY, cli, refusal, scraped_folder, write_folder


@pytest.fixture
def paths():
    """Of new images, once a model has been trained."""
    write_folder("photos", 60)
    data = ["--data=ImageFolder", "--data.root=photos", "--data.image_size=8", "--data.batch_size=8"]
    cli("fit", "--model=GCE", TINY, "--optimizer=Adam", "--optimizer.lr=0.05", *data, "--trainer.max_epochs=4")
    Path("runs/run_1").rename("out")
    return sorted(write_folder("new", 9, seed=100).rglob("*.jpg"))


def test_predict_takes_images_in_any_form_and_writes_nothing(paths):
    before = set(Path().iterdir())
    table = lnoise.predict("out/last.ckpt", "new")
    assert set(Path().iterdir()) == before
    assert table["label"].tolist() == [path.parent.name for path in paths]
    cli("predict", "--ckpt_path=out/last.ckpt", "--images=new")
    pd.testing.assert_frame_equal(table, pd.read_csv("out/predictions.csv"), check_dtype=False, atol=1e-5)

    pictures = [Image.open(path) for path in paths]
    frame = pd.DataFrame({"id": [path.stem for path in paths], "label": "old"})
    frame.to_csv("new/list.csv", index=False)
    pixels = np.stack([picture.resize((20, 20)) for picture in pictures])
    np.savez("new.npz", images=pixels)
    forms = [paths, pictures, pixels, "new.npz", "new/*/*.jpg", torchvision.datasets.ImageFolder("new"), "new/list.csv"]
    for images in forms:
        assert lnoise.predict("out/last.ckpt", images)["label"].equals(table["label"])
    for image in (paths[0], pictures[0]):
        assert lnoise.predict("out/last.ckpt", image)["label"].equals(table["label"][:1])
    listed = lnoise.predict("out/last.ckpt", frame, root="new", top_k=1)
    assert list(listed) == ["index", "path", "label", "confidence", "verdict", "label_input", "id"]


@pytest.mark.parametrize(
    "data", [["--images=new"], ["--images=list.csv"], ["--data=ImageFolder", "--data.root=new"], ["--images=splits"]]
)
def test_a_test_of_any_labelled_images_writes_each_classs_figures(paths, data):
    # Blue is absent, but for one image that is labelled red.
    paths[0].rename("new/red/blue.jpg")
    for path in paths[1:3]:
        path.unlink()
    Path("list.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in Path("new").rglob("*.jpg")))
    Path("splits").mkdir()
    Path("splits/test").symlink_to("../new")
    Path("photos").rename("splits/train")
    cli("test", "--ckpt_path=out/last.ckpt", *data)
    confusion = pd.read_csv("out/test/confusion.csv", index_col="label")
    assert confusion.loc[CLASSES, CLASSES].to_numpy().tolist() == [[3, 0, 1], [0, 3, 0], [0, 0, 0]]
    red = pd.read_csv("out/test/classes.csv", index_col="label").loc["red"]
    assert red.to_dict() == pytest.approx(
        {"images": 4, "predicted": 3, "correct": 3, "precision": 1, "recall": 0.75, "f1": 6 / 7}, abs=1e-5
    )


def test_the_training_images_are_not_passed_off_as_a_test_set(paths):
    assert "no test set" in refusal("test", "--ckpt_path=out/last.ckpt")
    assert "no test set" in refusal("test", "--ckpt_path=out/last.ckpt", "--images=photos")
    write_folder("new", 1, ["pink"])
    assert "lacks: pink" in refusal("test", "--ckpt_path=out/last.ckpt", "--images=new")


@pytest.mark.filterwarnings("ignore:1 unreadable")
def test_embed_gives_the_audits_features(encoded):
    scraped_folder("photos")
    Path("photos/blue/0_empty.jpg").touch()
    # An encoder that reads no text, since features come without the classes' names.
    table = lnoise.audit("photos", encoder="test_vit").sort_values("index", ignore_index=True)
    features = lnoise.embed("photos", encoder="test_vit")
    assert sum(encoded) == 90
    assert np.isnan(features).any(1).tolist() == (table["verdict"] == "unreadable").tolist()
    again = lnoise.audit({"features": features[1:], "labels": table["given_label"][1:]}).sort_values("index")
    assert again["score"].tolist() == table["score"][1:].tolist()
    assert lnoise.embed("photos/red", encoder="test_vit").shape == (30, 48)
    assert np.array_equal(
        lnoise.embed([f"photos/{path}" for path in table["path"][1:4]], encoder="test_vit"), features[1:4]
    )
