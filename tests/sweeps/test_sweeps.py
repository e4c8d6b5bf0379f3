"""The tables' settings through the real command line, the sweep, and the tables and plots that it writes."""

import json
import os
import shlex
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lnoise
from experiments import HERE
from experiments.__main__ import main
from lnoise.cli import main as lnoise_main
from lnoise.storage.npz import write_npz
from lnoise.sweeps import running
from lnoise.sweeps.plan import Plan, Scale, Table
from tests.helpers import METHODS, ROOT, TINY, arrays, assert_same, cli, write_folder, write_photo

CIFAR10 = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
TABLES = Table.names(HERE)
SMALL = ["--scale=6x3", TINY, "--data.root=data", "--trainer.accelerator=cpu", "--out=out"]


@pytest.fixture(autouse=True)
def _data():
    sets = {"cifar10": CIFAR10, "cifar100": list(map(str, range(100))), "svhn": ["0", "1"], "imagenet32": CIFAR10}
    for name, classes in sets.items():
        for split, count in (("train", 300), ("test", 100)):
            write_npz(Path(f"data/{name}/{split}.npz"), **arrays(count, classes=classes, side=16))
    labels = arrays(300, classes=CIFAR10)["labels"]
    write_npz(Path("data/cifar10n/labels.npz"), clean_label=labels, worse_label=(labels + (labels > 6)) % 10)


def write_web_sets():
    for subset in ("bird", "aircraft", "car"):
        for split in ("train", "val"):
            write_folder(f"data/web-{subset}/{split}", 12)
    synsets = [f"n{number:08d}" for number in range(50)]
    Path("data/info").mkdir()
    Path("data/info/synsets.txt").write_text("".join(f"{synset} name\n" for synset in synsets))
    for name, path, folder in (
        ("train_filelist_google", "google/{}.jpg", ""),
        ("val_filelist", "{}.jpg", "val_images_256"),
    ):
        Path(f"data/info/{name}.txt").write_text("".join(f"{path.format(n)} {n % 2}\n" for n in range(20)))
        for number in range(20):
            write_photo(Path("data", folder, path.format(number)), seed=number)
    write_folder("data/ilsvrc12/val", 2, synsets)


def covering(table):
    """Cells that between them have every entry of the table. With LNOISE_EVERY_CELL set, all cells."""
    cells, seen = table.entries(), set()
    while cells:
        cell = max(cells, key=lambda cell: len({*cells[cell]} - seen))
        if not {*cells[cell]} - seen and "LNOISE_EVERY_CELL" not in os.environ:
            return
        seen |= {*cells.pop(cell)}
        yield cell


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.filterwarnings("ignore")
def test_every_setting_runs_through_the_command_line(name, encoded):
    table, options = Table.load(name, HERE), [TINY, "--data.root=data"]
    if "web" in table.common[0] if table.common else False:
        write_web_sets()
        options += ["--data.image_size=16", "--data.resize=16", "--model.pretrained=false", "--data.workers=1"]
    runs = Plan(table, Path("out"), [0], Scale(10, 2), options).runs()
    for row, column in covering(table):
        # The earlier stages of a search, and the attack, have tests of their own.
        run = runs[row, column, 0]
        cli("fit", *run.arguments, "--trainer.max_steps=1", f"--trainer.default_root_dir={run.folder}")
        summary = json.loads((run.folder / "summary.json").read_text())
        assert run.folder.name.startswith(f"{summary['method']}-")
        assert table.metric in summary


def test_every_published_figure_belongs_to_a_cell_and_has_a_source():
    published = pd.read_csv(HERE / "published.csv")
    cells = {cell for name in TABLES for cell in Table.load(name, HERE).entries()}
    assert set(zip(published["row"], published["column"], strict=True)) <= cells
    assert published["source"].notna().all()
    assert not published.duplicated(["row", "column"]).any()
    assert (
        len(Table.load("inscorr_type1", HERE).entries()) + len(Table.load("inscorr_type2", HERE).entries()) == 8 * 4 * 8
    )


def test_a_scale_shortens_every_phase_and_gets_its_own_runs():
    def grip(scale):
        return Plan(Table.load("grip_cifar", HERE), Path("out"), [0], scale).runs()[
            "CIFAR-10, 50% symmetric", "GRIP", 0
        ]

    reduced = grip(Scale(500, 40))
    assert "--model.warm_up_epochs=4" in grip(Scale(500, 12)).arguments
    assert {"--model.warm_up_epochs=10", "--trainer.max_epochs=40", "--data.max_per_class=500"} <= {*reduced.arguments}
    assert (reduced.last_epochs, grip(None).last_epochs) == (2, 10)
    assert reduced.folder != grip(None).folder
    shared = Plan(Table.load("reproduction", HERE), Path("out"), [0]).runs()["CIFAR-10, 50% symmetric", "GRIP", 0]
    assert shared.folder == grip(None).folder


@pytest.mark.parametrize(("scale", "weight"), [(None, "0.9"), (Scale(5000, 40), "0.9"), (Scale(500, 30), "null")])
def test_a_small_scale_leaves_jocors_agreement_to_its_default(scale, weight):
    run = Plan(Table.load("reproduction", HERE), Path("out"), [0], scale).runs()["CIFAR-10, 50% symmetric", "JoCoR", 0]
    assert [option for option in run.arguments if "agreement" in option][-1] == f"--model.agreement_weight={weight}"


@pytest.mark.parametrize("column", ["MInsCorr", "Mix"])
def test_a_shared_first_phase_and_search_give_the_run_that_would_have_been(column):
    options = [TINY, "--data.root=data", "--trainer.accelerator=cpu"]
    plan = Plan(Table.load("inscorr_type2", HERE), Path("out").resolve(), [1], Scale(10, 5), options)
    run = plan.runs()["CIFAR-10 + Fog, 40%", column, 1]
    running.finish(run, lnoise_main)
    cli("fit", *run.arguments, "--trainer.default_root_dir=alone")
    assert_same(*(torch.load(f"{folder}/last.ckpt")["state_dict"] for folder in (run.folder, "alone")))
    own, base = (pd.read_csv(each.folder / "metrics.csv")["seconds"] for each in (run, run.base))
    assert (own == base).tolist() == [True] * 2 + [False] * 3
    assert len(list(Path("out").glob("*/summary.json"))) == (2 if column == "MInsCorr" else 3)
    with pytest.raises(SystemExit, match="past correction_epoch"):
        cli("fit", *run.arguments, f"--ckpt_path={run.base.folder}/last.ckpt", "--trainer.max_epochs=6")


def test_a_sweep_survives_a_kill_skips_what_is_finished_and_writes_the_table(capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    arguments = ["reproduction", "--match=10, 50% symmetric: GRIP$", "--seeds", "0", "1", *SMALL, "--scale=30x40"]
    # Too few steps to be expected to learn.
    arguments.append("--data.batch_size=300")
    main(["list", *arguments])
    commands = capsys.readouterr().out.splitlines()
    assert len(commands) == 2
    with subprocess.Popen(shlex.split(commands[0]), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(Path("out").glob("*/last.ckpt")):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    (killed,) = Path("out").glob("*/last.ckpt")
    first_epoch = torch.load(killed)["callbacks"]["RunResults"]["history"][0]["seconds"]
    assert not list(Path("out").glob("*/summary.json"))

    main(["sweep", *arguments])
    assert pd.read_csv(killed.with_name("metrics.csv"))["seconds"][0] == pytest.approx(first_epoch, rel=1e-4)
    capsys.readouterr()
    main(["list", *arguments])
    assert not capsys.readouterr().out

    scores = pd.Series([100 * pd.read_csv(f)["test_accuracy"][-2:].mean() for f in Path("out").glob("*/metrics.csv")])
    cell = f"{scores.mean():.2f} ± {scores.std():.2f} (84.59, {scores.mean() - 84.59:+.2f})"
    page = Path("out/reproduction-30x40.md").read_text()
    assert f"| GRIP | {cell} |" in page
    assert "reduced to 30 images per class and 40 epochs" in page
    latex = Path("out/reproduction-30x40.tex").read_text()
    assert cell.replace("±", r"$\pm$") in latex
    assert r"50\% symmetric" in latex
    assert pd.read_csv("out/reproduction-30x40.csv")["difference"][0] == pytest.approx(scores.mean() - 84.59, abs=1e-3)
    assert {path.name for path in Path("out").glob("*.png")} == {
        f"reproduction-30x40-{name}.png" for name in ("curves", "soft-labels")
    }


def test_a_failed_run_fails_the_sweep_and_is_marked_in_the_table(capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_npz(
        Path("data/cifar10/train.npz"),
        **arrays(300, classes=CIFAR10) | {"images": np.zeros((300, 16, 16, 3), np.uint8)},
    )
    arguments = ["reproduction", "--match=10, 50% symmetric: GRIP$", *SMALL, "--data.batch_size=2"]
    with pytest.raises(lnoise.InputError, match="1 runs failed"):
        main(["sweep", *arguments])
    assert ", failed |" in capsys.readouterr().out


def test_an_ablation_of_ones_own_is_drawn_as_a_line():
    columns = {value: [f"--model.smoothing={value}"] for value in (0.1, 0.2)}
    content = {"title": "Mine", "common": ["recipes/cifar10.yaml", "--model=LabelSmoothing"], "x_axis": "epsilon"}
    Path("mine.yaml").write_text(yaml.safe_dump(content | {"rows": [{"CIFAR-10": []}], "columns": columns}))
    with pytest.raises(lnoise.InputError, match="no finished run"):
        main(["table", "mine.yaml", *SMALL])
    for number in range(2):
        main(["run", "mine.yaml", *SMALL, f"--number={number}"])
    main(["table", "mine.yaml", *SMALL])
    assert pd.read_csv("out/mine-6x3.csv")["column"].tolist() == [0.1, 0.2]
    assert Path("out/mine-6x3-ablation.png").read_bytes().startswith(b"\x89PNG")


def test_runs_share_the_gpus_at_hand(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", partial(int, 2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in running.slots(3)] == ["3", "5"] * 3


def test_the_subset_configs_run():
    configs = ["recipes/cifar10", "scales/subset", "noise/symmetric_50", "methods/grip"]
    cli("fit", *(f"--config={HERE / name}.yaml" for name in configs), TINY, "--trainer.max_steps=2")
    assert json.loads(Path("runs/run_1/summary.json").read_text())["expected_noise_rate"] == 0.5


def test_a_further_config_goes_to_every_run():
    wide = f"--config={HERE}/recipes/h100.yaml"
    main(["run", "triage", "--match=50% symmetric: Triage", "--number=0", wide, "--scale=2x1", "--data.root=data"])
    (config,) = (yaml.safe_load(path.read_text()) for path in Path("runs/sweep").glob("*/config.yaml"))
    assert config["model"]["init_args"]["network"]["init_args"] == {"width": 4}
    assert config["data"]["init_args"]["batch_size"] == 512


def test_a_run_of_a_sweep_has_one_device():
    with pytest.raises(lnoise.InputError, match="has one device"):
        main(["list", "triage", "--trainer.devices=2"])


def test_a_table_may_keep_its_runs_apart():
    runs = Plan(Table.load("baselines", HERE), Path("out"), [0, 1]).runs()
    assert {column for _, column, _ in runs} >= set(METHODS)
    assert not any(run.needs for run in runs.values())
