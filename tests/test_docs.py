"""Every command and code block of the README and the manual runs, a page at a time and in its order.

A comment that starts with "Downloads" or "Needs" exempts the commands after it, up to the next empty line.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from experiments.__main__ import main as experiments
from lnoise.cli import main
from tests.helpers import METHODS, ROOT, arrays, scraped_folder, write_folder
from tests.stand_ins import stand_in_for_models

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Options that keep a command short.
SHORT = {
    "lnoise fit": "--trainer.limit_train_batches=2",
    "python -m experiments.benchmarks.training": "--images 16 --epochs 1 --only MentorNet",
    "python -m experiments.benchmarks.loading": "--only camera --workers 1 --images 2",
    "python -m experiments.benchmarks --sizes": "--sizes 10 20 --only loaders",
}
# What a page's Python must have achieved.
RESULTS = {
    "clean.md": lambda names: (names["table"]["index"][:45] < 50).mean() > 0.9,
    "data.md": lambda names: names["data"].num_classes == 10,
    "train.md": lambda names: names["model"].num_classes == 10,
    "extending.md": lambda names: (
        names["trainer"].results.summary["test_accuracy"] > 0.85
        and names["data"].test_sets[0].classes == ["column", "row"]
        and names["skewed"].truth.expected_rate == 0.2
        and names["skewed"].truth.realised_rate == pytest.approx(0.2, abs=0.05)
    ),
}


@pytest.fixture
def _stand_ins(monkeypatch):
    stand_in_for_models(monkeypatch, every_network=True)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def write_inputs():
    wrong = scraped_folder("photos")
    write_folder("new_photos", 3)
    Path("list.csv").write_text("".join(f"photos/{path},{label}\n" for path, label in wrong.items()))
    np.savez("a.npz", **arrays())
    np.savez("b.npz", **arrays(19, seed=1))


def commands_in(block):
    """Each as its words, and whether it is exempt."""
    for group in block.replace("\\\n", " ").split("\n\n"):
        is_exempt = False
        for line in group.splitlines():
            is_exempt |= line.startswith(("# Downloads", "# Needs"))
            if words := shlex.split(line, comments=True):
                yield words, is_exempt


def run(words, monkeypatch):
    line = " ".join(words)
    if "help" not in line:
        words += [word for start, more in SHORT.items() if line.startswith(start) for word in more.split()]
    if "--trainer.devices" in words or ">" in words:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(" ".join(words), shell=True, check=True, env=os.environ | {"PATH": path})
    elif words[0] == "lnoise":
        with pytest.raises(SystemExit, match="0") if "help" in line else nullcontext():
            main(words[1:])
    else:
        assert words[:2] == ["python", "-m"]
        monkeypatch.setattr(sys, "argv", words[2:])
        runpy.run_module(words[2], run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("_stand_ins")
@pytest.mark.filterwarnings("ignore")
def test_the_examples_run(page, monkeypatch):
    text, names = page.read_text(), {"__name__": __name__}
    if "experiments.shapes photos\n" not in re.sub(r" +#.*", "", text):
        write_inputs()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, block in blocks:
        assert language in ("sh", "python", "text", "bibtex")
        if language == "python":
            exec(block, names)
        for words, is_exempt in commands_in(block) if language == "sh" else ():
            if not is_exempt:
                run(words, monkeypatch)
            elif words[:4] == ["python", "-m", "experiments", "sweep"]:
                experiments(["list", *(word.replace("=experiments/", f"={ROOT}/experiments/") for word in words[4:])])
    assert page.name not in RESULTS or RESULTS[page.name](names)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_within_the_manual_has_its_target(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], file


def test_every_method_is_in_the_table():
    assert set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/methods.md").read_text().split("## Compare")[0], re.M)) == {
        *METHODS
    }
