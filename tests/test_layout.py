"""The package's shape: which way imports run, and what a user's editor sees."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lnoise
from tests.helpers import METHODS, ROOT

# From the top down. A room may import those after it.
ROOMS = [
    "__main__",
    "cli",
    "sweeps",
    "inference",
    "training",
    "export",
    "methods",
    "callbacks",
    "auditing",
    "report",
    "detection",
    "data",
    "networks",
    "attacks",
    "schedulers",
    "muon",
    "functional",
    "storage",
    "core",
    "errors",
]
# Data and methods meet only in the batch.
APART = {(room, "data") for room in ("methods", "callbacks", "report", "detection")}
MODULES = {
    path.relative_to(ROOT / "lnoise").with_suffix("").as_posix(): ast.parse(path.read_text())
    for path in (ROOT / "lnoise").rglob("*.py")
}


def rooms_imported(node):
    """Wherever the import stands, and also by a string."""
    if isinstance(node, ast.ImportFrom):
        assert not node.level
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    elif isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
        names = [ast.literal_eval(node.args[0])]
    else:
        return set().union(*map(rooms_imported, ast.iter_child_nodes(node)))
    return {name.split(".")[1] for name in names if name.startswith("lnoise.")}


def test_every_room_has_its_place():
    assert {name.partition("/")[0] for name in MODULES} == {"__init__", *ROOMS}


@pytest.mark.parametrize("room", ROOMS)
def test_imports_run_downwards(room):
    allowed = {other for other in ROOMS[ROOMS.index(room) :] if (room, other) not in APART}
    for name, module in MODULES.items():
        for statement in module.body if name.partition("/")[0] == room else ():
            # A callback's annotations name the method that it drives.
            is_for_types = isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"
            further = {"methods"} if room == "callbacks" and is_for_types else set()
            assert rooms_imported(statement) <= allowed | further, f"{name}, line {statement.lineno}"


def test_one_module_has_lightnings_private_names():
    def private_names(module):
        """Those that it reads on other objects, or imports."""
        nodes = list(ast.walk(module))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"}
        names |= {node.name for node in nodes if isinstance(node, ast.alias)}
        return {name for name in names if re.match("_[^_]", name)}

    elsewhere = [private_names(module) for name, module in MODULES.items() if name != "core/lightning_internals"]
    of_torch = {"_BatchNorm", "_assert_tensor_metadata", "_foreach_lerp_", "_is_avx512_bf16_supported"}
    of_named_tuples = {"_asdict", "_fields", "_replace"}
    assert {name for name in set().union(*elsewhere) if not name.endswith("_hooks")} <= of_torch | of_named_tuples


@pytest.mark.parametrize("package", ["attacks", "callbacks", "data", "errors", "methods", "networks", "schedulers"])
def test_every_public_name_is_at_the_top(package):
    module = __import__(f"lnoise.{package}", fromlist=["__all__"])
    assert set(module.__all__) <= set(dir(lnoise))
    assert all(getattr(lnoise, name) is getattr(module, name) for name in module.__all__)


def test_a_type_checker_sees_the_public_names():
    code = "import lnoise\nlnoise.Trainer().fit(lnoise.GRIP(), datamodule=lnoise.ImageFolder('a'))\n"
    Path("user.py").write_text(code + "lnoise.GRIP(momentum='high')\n")
    # Only lnoise's own files are read, which takes a second where PyTorch's take a minute.
    line = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    Path("mypy.ini").write_text(f"[mypy]\nmypy_path = {ROOT}\n")
    printed = subprocess.run([*line, "user.py"], capture_output=True, text=True, check=False).stdout
    assert re.findall(r"user.py:(\d+): error", printed) == ["3"]


def test_names_load_only_what_they_need():
    code = """
import sys, lnoise
assert "Triage" in dir(lnoise) and "torch" not in sys.modules

class Mine(lnoise.NoisyData):
    def load_train(self): ...

Mine()
assert "lnoise.methods" not in sys.modules
lnoise.Trainer(accelerator="cpu")
assert "lnoise.training.direct_loop" not in sys.modules
assert callable(lnoise.export.export)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"CrossEntropy", "Triage"}))
def test_a_published_method_links_the_paper_that_the_manual_does(name):
    (link,) = re.findall(r"Paper: (https://\S+)", inspect.getdoc(getattr(lnoise, name)))
    assert re.search(rf"^\| `{name}` \| \[.*?\]\({re.escape(link)}\)", (ROOT / "docs/methods.md").read_text(), re.M)
