"""From a table's file to its runs: the arguments of each, its folder, and what it takes from other runs."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lnoise.core.defaults import STEPS_FOR_PUBLISHED_WEIGHT
from lnoise.errors import require

# Each of these continues the first phase of the method that it is built on.
BUILT_ON = {"MInsCorr": "mentornet", "SInsCorr": "s2e", "Mix": "s2e"}
SWITCH_OPTIONS = ("--model.discard_weight",)
PHASE_LENGTH = re.compile(r"model\.\w+_epochs?")
REDUCED_SEARCH = ["--model.rounds=2", "--model.candidates=2"]
# Images per class x epochs. Below it, ten classes in batches of 128 have too few steps for JoCoR's published weight.
SCALE_FOR_AGREEMENT = STEPS_FOR_PUBLISHED_WEIGHT * 128 // 10


@dataclass(frozen=True)
class Scale:
    """A reduced run: the images of each class, and the epochs."""

    images: int
    epochs: int

    @staticmethod
    def parse(text: str) -> "Scale":
        match = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text.lower())
        require(match, f"a scale is IMAGESxEPOCHS, such as 500x20, not {text!r}")
        assert match is not None
        return Scale(*map(int, match.groups()))

    def __str__(self) -> str:
        return f"reduced to {self.images} images per class and {self.epochs} epochs"


@dataclass
class Run:
    """One fit. It needs the schedule that `search` finds, and carries on from the first phase of `base`."""

    arguments: list[str]
    folder: Path
    last_epochs: int
    search: "Run | None" = None
    base: "Run | None" = None

    @property
    def is_finished(self) -> bool:
        return (self.folder / "summary.json").exists()

    @property
    def summary(self) -> dict[str, Any]:
        """Of a finished run."""
        return json.loads((self.folder / "summary.json").read_bytes())

    @property
    def has_failed(self) -> bool:
        """Whether a finished run has collapsed or is at chance."""
        return self.summary.get("health", {}).get("status") == "failed"

    @property
    def needs(self) -> list["Run"]:
        return [run for run in (self.search, self.base) if run]


@dataclass
class Table:
    """A table's file. An entry is a config file's path within `home`, or an option of `lnoise fit`.

    Attributes:
        home: The folder of the configs, of `tables/` and of `published.csv`.
        common: The entries of every run.
        rows: Axes, each from names to entries. There is a row for each combination.
        columns: From names to entries.
        cells: Further entries for some columns, where the row's name holds a given text.
        only: For some rows, the only columns to run.
        metric: The column of `metrics.csv` that is reported.
        last_epochs: The number of final epochs that it is averaged over.
        x_axis: What the columns are values of, where they are to be drawn as a line.
        further: Entries of `summary.json` to report as well.
        shares_work: Whether runs take S2E's search and InsCorr's first phase from one another.
    """

    home: Path
    name: str
    title: str
    common: list[str]
    rows: list[dict[str, list[str]]]
    columns: dict[str, list[str]]
    cells: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    only: dict[str, list[str]] = field(default_factory=dict)
    metric: str = "test_accuracy"
    last_epochs: int = 10
    x_axis: str | None = None
    further: list[str] = field(default_factory=list)
    shares_work: bool = True

    @staticmethod
    def names(home: Path) -> list[str]:
        return sorted(path.stem for path in (home / "tables").glob("*.yaml"))

    @staticmethod
    def load(name: str, home: Path) -> "Table":
        """One of the tables of `home` by its name, or any by its path."""
        known = Table.names(home)
        path = home / "tables" / f"{name}.yaml" if name in known else Path(name)
        require(path.is_file(), f"{name} is neither a file nor one of the tables {', '.join(known)}")
        table = Table(home, path.stem, **yaml.safe_load(path.read_bytes()))
        table.columns = {str(column): entries for column, entries in table.columns.items()}
        return table

    def entries(self) -> dict[tuple[str, str], list[str]]:
        """By row and column."""
        found = {}
        for combination in itertools.product(*(axis.items() for axis in self.rows)):
            row = ", ".join(str(name) for name, _ in combination)
            for column in self.only.get(row, self.columns):
                extra = [own.get(column, []) for text, own in self.cells.items() if text in row]
                parts = [self.common, *(entries for _, entries in combination), self.columns[column], *extra]
                found[row, column] = list(itertools.chain(*parts))
        return found


@dataclass
class Plan:
    """A table at a scale, over seeds. `options` go to every `lnoise fit`."""

    table: Table
    out: Path
    seeds: list[int]
    scale: Scale | None = None
    options: list[str] = field(default_factory=list)
    match: str = ""

    def runs(self) -> dict[tuple[str, str, int], Run]:
        """By row, column and seed."""
        return {
            (row, column, seed): self._run(entries, seed)
            for (row, column), entries in self.table.entries().items()
            if re.search(self.match, f"{row}: {column}")
            for seed in self.seeds
        }

    def _run(self, entries: list[str], seed: int) -> Run:
        home = self.table.home
        settings = settings_of(entries + self.options, home)
        require(str(settings.get("trainer.devices", 1)) == "1", "each run of a sweep has one device; see --per-device")
        method = settings["model"]
        search = None
        base = None
        if method in BUILT_ON and self.table.shares_work:
            shared = [entry for entry in entries if not entry.startswith(("methods/", *SWITCH_OPTIONS))]
            base = self._run([*shared, f"methods/{BUILT_ON[method]}.yaml"], seed)
            search = base.search
        elif method == "S2E" and seed != 0 and self.table.shares_work:
            search = self._run(entries, 0)
        epochs = int(settings["trainer.max_epochs"])
        share = self.scale.epochs / epochs if self.scale else 1
        last_epochs = max(1, round(self.table.last_epochs * share))
        given = [*entries, *self.options, *self._reduced(settings, share), f"--seed_everything={seed}"]
        # A folder is named for what its run does, so tables share their runs and a changed config gets new ones.
        described = {key: str(value) for key, value in settings_of(given, home).items() if key != "data.root"}
        digest = hashlib.sha256(repr((sorted(described.items()), last_epochs)).encode()).hexdigest()[:10]
        arguments = [entry if entry.startswith("-") else f"--config={home / entry}" for entry in given]
        # The papers draw the test accuracy of every epoch, which a reduced run cannot afford.
        every = max(1, round(epochs * share) // 4) if self.scale else 1
        arguments += ["--trainer.callbacks+=lnoise.RunResults", f"--trainer.callbacks.test_epochs={last_epochs}"]
        arguments += [f"--trainer.callbacks.test_every={every}"] * (self.table.last_epochs > 1)
        arguments += ["--trainer.callbacks+=lnoise.FirstPhaseCheckpoint"] * (method in ("MentorNet", "S2E"))
        arguments += [f"--model.schedule={search.folder}"] if search else []
        return Run(arguments, self.out / f"{method}-seed{seed}-{digest}", last_epochs, search, base)

    def _reduced(self, settings: dict[str, Any], share: float) -> list[str]:
        if self.scale is None:
            return []
        images = min(self.scale.images, int(settings.get("data.max_per_class", self.scale.images)))
        lengths = {key: int(value) for key, value in settings.items() if PHASE_LENGTH.fullmatch(key)}
        # A warm-up cut in proportion would end before the network has learnt anything to select by.
        shortest = max(1, self.scale.epochs // 3)
        options = [f"--{key}={max(min(shortest, value), round(value * share))}" for key, value in lengths.items()]
        options += REDUCED_SEARCH if "model.rounds" in settings else []
        if "model.agreement_weight" in settings and images * self.scale.epochs < SCALE_FOR_AGREEMENT:
            options.append("--model.agreement_weight=null")
        return [*options, f"--data.max_per_class={images}", f"--trainer.max_epochs={self.scale.epochs}"]


def settings_of(entries: list[str], home: Path) -> dict[str, Any]:
    """What the entries set, by the names that the options have."""
    settings: dict[str, Any] = {}

    def add(key: str, value: Any) -> None:
        for name, item in value.items() if isinstance(value, dict) else ():
            add(key if name in ("class_path", "init_args") else f"{key}.{name}".lstrip("."), item)
        if key == "model" and isinstance(value, str) and value != settings.get(key):
            # The lengths of one method's phases do not carry over to another.
            for name in list(filter(PHASE_LENGTH.fullmatch, settings)):
                del settings[name]
        if not isinstance(value, dict):
            settings[key] = value

    for entry in entries:
        if entry.startswith("--config="):
            add("", yaml.safe_load(Path(entry.partition("=")[2]).read_bytes()))
        elif entry.startswith("-"):
            add(*entry.lstrip("-").partition("=")[::2])
        else:
            add("", yaml.safe_load((home / entry).read_bytes()))
    return settings
