"""Every method on several gloo ranks. One launch trains them all, since starting ranks is the slow part."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import lightning
import pandas as pd
import pytest
import torch

from tests import helpers
from tests.ddp_worker import VARIANTS, middle_checkpoint, train, train_on_own_loader
from tests.helpers import METHODS, ROOT, assert_same

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


def torchrun(folder, devices, nodes):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={devices}", f"--nnodes={nodes}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    worker = ["-m", "tests.ddp_worker", str(devices), str(nodes)]
    environment = ENVIRONMENT | {"LNOISE_CACHE": str(folder / "cache")}
    processes = [
        subprocess.Popen([*launcher, f"--node-rank={n}", *worker], cwd=folder, env=environment) for n in range(nodes)
    ]
    try:
        assert [process.wait(timeout=380) for process in processes] == [0] * nodes
    finally:
        for process in processes:
            process.terminate()
    return folder, [torch.load(folder / f"rank{rank}.pt") for rank in range(devices * nodes)]


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    return torchrun(tmp_path_factory.mktemp("two"), devices=1, nodes=2)


@pytest.fixture(scope="module")
def three_devices(tmp_path_factory):
    return torchrun(tmp_path_factory.mktemp("three"), devices=3, nodes=1)


@pytest.fixture
def all_ranks(two_nodes, three_devices):
    return two_nodes[1] + three_devices[1]


@pytest.mark.parametrize("name", [*METHODS, *VARIANTS])
def test_every_rank_ends_with_the_weights_and_state_of_one_process(name, all_ranks, two_nodes, encoded):
    # The fit of Triage's noise model magnifies rounding.
    alone, tolerance = train(name, "alone"), 1e-2 if name in ("Triage", "solved", "taught") else 2e-4
    for outcome in all_ranks:
        assert_same({key: outcome[name][key] for key in alone}, alone, tolerance)
    with_one_rank = train(name, "resumed", ckpt_path=middle_checkpoint(two_nodes[0] / name / "epochs"))
    assert_same(with_one_rank, alone, tolerance)


@pytest.mark.parametrize("name", METHODS)
def test_resume_on_two_ranks_is_exact_with_batchnorm_and_dropout(name, two_nodes):
    for outcome in two_nodes[1]:
        assert_same(outcome[name]["resumed"], outcome[name]["unbroken"])


def test_the_samplers_padding_counts_for_nothing(all_ranks):
    alone = train_on_own_loader(12)
    for outcome in all_ranks:
        assert_same(outcome["own loader"], alone, tolerance=1e-4)


def test_ranks_see_disjoint_samples_that_cover_the_set(two_nodes, three_devices):
    for _, outcomes in (two_nodes, three_devices):
        assert sorted(index for outcome in outcomes for index in outcome["seen"]) == list(range(41))


def test_one_rank_can_evaluate_alone_after_a_ddp_fit(three_devices):
    first = three_devices[1][0]
    assert first["alone"] == pytest.approx(first["together"], abs=1e-5)


def test_the_command_line_starts_its_own_ranks():
    command = [sys.executable, "-m", "lnoise"]
    common = ["--trainer.devices=2", "--trainer.accelerator=cpu"]
    model = ["--model.network=tests.helpers.Tiny", "--trainer.max_epochs=3"]
    helpers.write_folder("photos/train"), helpers.write_folder("photos/test", 19, seed=99)
    photos = ["--data=ImageFolder", "--data.root=photos", "--data.image_size=12", "--data.batch_size=9"]
    environment = ENVIRONMENT | {"LNOISE_CACHE": os.environ["LNOISE_CACHE"]}
    subprocess.run([*command, "fit", *photos, *model, *common], env=environment, check=True)
    new = ["--ckpt_path=runs/run_1/last.ckpt", "--images=photos/test", "--trust=tests.helpers.Tiny"]
    subprocess.run([*command, "predict", *new, *common], env=environment, check=True)
    assert [path.name for path in Path("runs").iterdir()] == ["run_1"]
    summary = json.loads(Path("runs/run_1/summary.json").read_text())
    predicted = pd.read_csv("runs/run_1/predictions.csv")
    assert summary["ranks"] == 2
    assert predicted["index"].tolist() == list(range(19))
    truth = predicted["path"].str.split("/").str[0]
    assert (predicted["label"] == truth).mean() == pytest.approx(summary["test_accuracy"])


def test_spawned_ranks_hand_the_weights_back():
    alone, spawned = helpers.method("GRIP"), helpers.method("GRIP")
    helpers.fit(alone)
    settings = {"logger": False, "enable_progress_bar": False, "max_epochs": helpers.EPOCHS}
    lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp_spawn", **settings).fit(spawned, helpers.data())
    assert_same(spawned.state_dict(), alone.state_dict(), tolerance=1e-4)


NOTEBOOK = """
from tests import helpers

model = helpers.method("GRIP")
results = helpers.fit(model, devices=2, strategy="ddp_notebook").results
assert (results.summary["ranks"], len(results.table), len(results.history)) == (2, 41, helpers.EPOCHS)
assert model.calibration["threshold"] > 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a notebook's ranks are forked")
def test_a_notebooks_ranks_hand_the_results_back():
    assert subprocess.run([sys.executable, "-c", NOTEBOOK], env=ENVIRONMENT, check=False).returncode == 0
