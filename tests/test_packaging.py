import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.helpers import ROOT


def test_the_wheel_trains_outside_the_checkout():
    shutil.copytree(ROOT / "lnoise", "source/lnoise", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target=site", "./source"], check=True)
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    subprocess.run(["site/bin/lnoise", "fit", "--data=Digits", "--trainer.max_epochs=1"], env=environment, check=True)
    assert Path("runs/run_1/summary.json").exists()
    modules = [{path.relative_to(top) for path in top.rglob("*.py")} for top in (Path("site/lnoise"), ROOT / "lnoise")]
    assert modules[0] == modules[1]
