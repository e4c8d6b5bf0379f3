"""`lnoise audit` from its inputs to its files, with a small stand-in for the encoder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import lnoise
from tests import helpers
from tests.helpers import arrays, cli, clusters, fit, method, scraped_folder

FILES = {"label_issues.csv", "summary.json", "report.html", "cleaned.csv", "duplicates.csv"}


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore:1 unreadable")
def test_a_folder_gives_its_wrong_images_and_a_list_to_train_on(encoded, capsys, monkeypatch):
    wrong = scraped_folder("photos")
    Path("photos/red/empty.jpg").touch()
    before = contents("photos")
    cli("audit", "photos", "--out", "out")
    assert "In cleaned.csv: 81 kept, 9 relabelled, 1 dropped as unreadable." in capsys.readouterr().out
    assert contents("photos") == before
    assert {path.name for path in Path("out").iterdir()} == FILES
    table = pd.read_csv("out/label_issues.csv").set_index("path")
    assert table[table["verdict"] == "mislabeled"]["suggested_label"].to_dict() == wrong
    assert set(table.loc[list(wrong), "reason"]) == {"looks like another class"}
    assert table.loc["red/empty.jpg", ["verdict", "reason"]].tolist() == ["unreadable", "the file is empty"]
    assert table["score"].is_monotonic_decreasing
    assert json.loads(Path("out/summary.json").read_text())["estimated_noise_rate"] == pytest.approx(0.1, abs=0.02)

    cleaned = Path("out/cleaned.csv").resolve()
    monkeypatch.chdir("out")
    data = lnoise.ImageList(cleaned, image_size=8, val_fraction=0)
    images, labels, _ = next(iter(data.whole_loader(data.load_train())))
    brightest = [helpers.CLASSES[colour] for colour in images.mean((2, 3)).argmax(1)]
    assert len(data.train_set) == 90
    assert brightest == [data.classes[label] for label in labels]


def test_every_kind_of_input_gives_the_same_verdicts(encoded):
    content = arrays(90)
    content["labels"][:6] = (content["labels"][:6] + 1) % 3
    names = content["classes"][content["labels"]]
    for number, (image, name) in enumerate(zip(content["images"], names, strict=True)):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{name}/{number}.png")
    Path("list.csv").write_text("My list\n\nFile;Class\n" + "".join(f"{n}/{i}.png;{n}\n" for i, n in enumerate(names)))
    np.savez("images.npz", **content)
    np.savez("features.npz", Features=content["images"].mean((1, 2)), Labels=names)
    tables = [lnoise.audit(source) for source in ("images.npz", "features.npz", content, lnoise.Arrays(content))]
    for table in [*tables, lnoise.audit("list.csv", root="photos")]:
        assert sorted(table["index"]) == list(range(90))
        assert set(table[table["verdict"] != "clean"]["index"]) == set(range(6))
    assert not list(Path().glob("audit*"))


def test_features_are_made_once_whatever_moves(encoded):
    scraped_folder("photos")
    first = lnoise.audit("photos")
    assert sum(encoded) == 90
    shutil.move("photos", "moved")
    pd.testing.assert_frame_equal(lnoise.audit("moved"), first)
    helpers.write_photo("moved/red/new.jpg", seed=1000)
    lnoise.audit("moved")
    assert sum(encoded) == 91
    lnoise.audit("moved", image_size=16)
    assert sum(encoded) == 182


def test_near_duplicates_are_listed_and_the_cleaned_list_has_no_leak(encoded):
    scraped_folder("photos/train"), helpers.write_folder("photos/test", 6, seed=500)
    Image.open("photos/train/red/30.jpg").resize((60, 60)).save("photos/train/blue/copy.png")
    Image.open("photos/train/green/31.jpg").save("photos/test/green/leak.jpg", quality=90)
    shutil.copy("photos/train/blue/32.jpg", "photos/train/blue/harmless.jpg")
    lnoise.audit("photos", "out")
    found = pd.read_csv("out/duplicates.csv").groupby(["reason", "group"])["path"].agg(set)
    assert {reason: paths for (reason, _), paths in found.items()} == {
        "copies": {"train/blue/32.jpg", "train/blue/harmless.jpg"},
        "different labels": {"train/red/30.jpg", "train/blue/copy.png"},
        "several splits": {"train/green/31.jpg", "test/green/leak.jpg"},
    }
    cleaned = pd.read_csv("out/cleaned.csv").assign(name=lambda rows: rows["path"].str.split("/").str[-1])
    cleaned = cleaned.set_index("name")
    assert "31.jpg" not in cleaned.index
    assert cleaned.loc["32.jpg", "group"] == cleaned.loc["harmless.jpg", "group"] != cleaned.loc["33.jpg", "group"]
    assert len(lnoise.ImageList("out/cleaned.csv", image_size=8).test_sets[0]) == 7


def test_placeholders_and_blank_images_are_dropped_and_other_flaws_only_named(encoded):
    content = arrays(150)
    images = content["images"]
    images[:9] = images[0]
    images[9] = 200
    images[10] //= 8
    table = lnoise.audit(content, "out").sort_values("index", ignore_index=True)
    assert table["reason"][:10].str.removesuffix("; a copy").tolist() == ["a placeholder"] * 9 + ["blank"]
    assert "dark" in table["reason"][10]
    assert pd.read_csv("out/cleaned.csv")["index"].tolist() == list(range(10, 150))


def test_a_suspect_keeps_its_label():
    content, _ = clusters([150] * 4, flipped=0.2, spread=2)
    table = lnoise.audit(content, "out").set_index("index")
    suspects = table.index[table["verdict"] == "suspect"]
    assert len(suspects) > 5
    assert (
        pd.read_csv("out/cleaned.csv", index_col=0)["label"][suspects].tolist() == content["labels"][suspects].tolist()
    )


def test_held_out_labels_are_reported_and_never_changed(encoded, capsys):
    helpers.write_folder("photos/train", 90, seed=500)
    wrong = scraped_folder("photos/test")
    cli("audit", "photos", "--out", "out")
    assert "In the test set, 1" in capsys.readouterr().out
    table = pd.read_csv("out/held_out_issues.csv")
    assert set(table["path"][:9]) == {f"test/{path}" for path in wrong}
    cleaned = pd.read_csv("out/cleaned.csv").query("split == 'test'")
    assert [Path(path).parent.name for path in cleaned["path"]] == cleaned["label"].tolist()
    assert len(cleaned) == 90


def test_the_console_accounts_for_a_validation_set_that_copies_the_training_set(encoded, capsys):
    helpers.write_folder("photos/train", 60), helpers.write_folder("photos/val", 60)
    cli("audit", "photos")
    assert "In cleaned.csv: 60 dropped as in another split too." in capsys.readouterr().out


def test_processes_share_the_embedding_and_give_the_result_of_one(encoded):
    scraped_folder("photos")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, "-m", "tests.auditing.worker", "photos", "--cache_dir=shared"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(helpers.ROOT)}, timeout=200)
    assert [Path(f"embedded_{rank}").read_text() for rank in (0, 1)] == ["45", "45"]
    cli("audit", "photos", "--out=alone")
    assert {path.name for path in Path("audit").iterdir()} == FILES
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{name}/label_issues.csv") for name in ("audit", "alone")))


def test_a_second_audit_overwrites_nothing():
    content, truth = clusters([50] * 3, flipped=0.1)
    lnoise.audit(content, "out", test={"features": content["features"][:2], "labels": truth[:2]})
    before = contents("out")
    assert lnoise.audit(content, "out").attrs["folder"] == str(Path("out/run_2"))
    assert contents("out").items() > before.items()
    assert pd.read_csv("out/cleaned.csv").to_numpy().tolist() == list(map(list, enumerate(truth)))[2:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"x": np.ones((9, 4)), "labels": np.arange(9) % 2}, "`images` or `features`"),
        ({"features": np.ones((9, 4))}, "must hold `labels`"),
        ({"features": np.ones((9, 4)), "labels": np.arange(8) % 2}, "9 rows but 8 labels"),
        ({"features": np.ones(9), "labels": np.arange(9) % 2}, "not N x D"),
        ({"features": np.diag([1, np.nan, 1]), "labels": np.arange(3)}, "row 1 .* NaN"),
        ({"features": np.ones((9, 4)), "labels": np.zeros(9)}, "only one class"),
        ({"features": np.ones((9, 4), object), "labels": np.arange(9)}, "pickles are not read"),
        ({"features": np.ones((2001, 2)), "labels": np.arange(2001)}, "up to 2,000 classes"),
    ],
)
def test_bad_arrays_get_one_line_and_no_folder(content, message):
    np.savez("a.npz", **content)
    with pytest.raises(SystemExit, match=message):
        cli("audit", "a.npz", "--out", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "no file or folder nothing"),
        (["a.npz", "--out", "a.npz/out"], "is not a folder"),
        (["a.npz", "--encoder", "nonesuch"], "not a timm model"),
        (["a.npz", "--device", "quantum"], "no device 'quantum'"),
    ],
)
def test_bad_options_get_one_line(arguments, message):
    np.savez("a.npz", **arrays())
    with pytest.raises(SystemExit, match=message):
        cli("audit", *arguments)


def test_auto_gives_a_method_the_audits_estimate_and_a_resumed_run_keeps_it(encoded, monkeypatch):
    data = {"train": arrays(150), "val_fraction": 0}
    settings = {"noise_rate": "auto"}
    summary = fit(method("MentorNet", **settings), helpers.data(**data), max_epochs=2).results.summary
    assert summary["assumed_noise_rate"] == pytest.approx(summary["realised_noise_rate"], abs=0.02)
    monkeypatch.setattr("lnoise.methods.parts.small_loss.sort_samples", None)
    resumed = fit(method("MentorNet", **settings), helpers.data(**data), "out/last.ckpt", max_epochs=3)
    assert resumed.results.summary["assumed_noise_rate"] == summary["assumed_noise_rate"]


def test_the_command_line_names_auto_and_takes_it(encoded):
    run = ["fit", "--model=CoTeaching", "--model.network=tests.helpers.Tiny", *helpers.data_arguments()]
    with pytest.raises(SystemExit, match=r"--model\.noise_rate.* auto"):
        cli(*run)
    cli(*run, "--model.noise_rate=auto", "--trainer.max_epochs=1")
    assert json.loads(Path("runs/run_1/summary.json").read_text())["assumed_noise_rate"] == 0


def test_the_real_encoder_finds_flipped_labels_among_scraped_photos(real_data):
    torch.manual_seed(0)
    data = lnoise.ImageFolder(
        real_data / "web-bears/train", noise=lnoise.Symmetric(0.3), max_per_class=60, image_size=112, crop=False
    )
    table = lnoise.audit(data, encoder="vit_small_patch14_dinov2.lvd142m")
    table = table[table["verdict"] != "unreadable"]
    assert ((table["verdict"] != "clean") == data.truth.corrupted[table["index"].tolist()].numpy()).mean() > 0.9


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_survives_into_the_cleaned_list(encoded):
    scraped_folder("photos")
    Path("photos/red/30.jpg").rename(os.fsdecode(b"photos/red/caf\xe9.jpg"))
    assert r"red/caf\udce9.jpg" in set(lnoise.audit("photos", "out")["path"])
    assert len(lnoise.ImageList("out/cleaned.csv", image_size=8, val_fraction=0).train_set) == 90


@pytest.mark.skipif(sys.platform == "win32", reason="a name there cannot hold a backslash")
def test_a_name_with_a_backslash_survives_the_cleaned_list(encoded):
    scraped_folder("photos")
    Path("photos/red/30.jpg").rename("photos/red/a\\b.jpg")
    lnoise.audit("photos", "out")
    train = lnoise.ImageList("out/cleaned.csv", image_size=8, val_fraction=0).train_set
    assert (len(train), sum(path.endswith("red/a\\b.jpg") for path in train.paths())) == (90, 1)


def with_probabilities():
    """Features, and the probabilities of a model that was fitted to other samples."""
    content, truth = clusters([60] * 12, flipped=0.2, spread=1.2)
    model = LogisticRegression(C=0.01)
    return content, truth, cross_val_predict(model, content["features"], content["labels"], method="predict_proba")


def test_a_users_own_probabilities_find_the_wrong_labels():
    content, truth, probabilities = with_probabilities()
    labels = content["labels"]
    np.save("p.npy", probabilities)
    np.savez("a.npz", labels=labels)
    cli("audit", "a.npz", "--pred_probs=p.npy")
    by_name = pd.DataFrame(probabilities, columns=[f"c{number}" for number in range(12)])
    tables = [
        pd.read_csv("audit/label_issues.csv"),
        lnoise.audit(labels, pred_probs=probabilities),
        lnoise.audit(labels.astype(str), pred_probs=torch.from_numpy(probabilities)),
        lnoise.audit([f"c{label}" for label in labels], pred_probs=by_name),
        lnoise.audit(content | {"pred_probs": probabilities}),
    ]
    for table in tables:
        assert ((table.sort_values("index")["verdict"] != "clean") == (labels != truth)).mean() > 0.98
    assert len(pd.read_csv("audit/cleaned.csv")) > 700


def test_probabilities_make_up_for_features_that_say_nothing():
    content, truth, probabilities = with_probabilities()
    content["features"] = np.random.default_rng(0).normal(size=content["features"].shape)
    table = lnoise.audit(content, pred_probs=probabilities).sort_values("index")
    assert (table["suggested_label"] == truth.astype(str)).mean() > 0.95


@pytest.mark.parametrize(("change", "message"), [(np.log, "apply softmax"), (np.transpose, "has shape")])
def test_other_numbers_are_not_taken_for_probabilities(change, message):
    with pytest.raises(lnoise.InputError, match=message):
        lnoise.audit(np.array(list("aabb")), pred_probs=change(np.full((4, 2), 0.5)))
