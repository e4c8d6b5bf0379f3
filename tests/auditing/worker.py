"""`lnoise audit` under torchrun, with the stand-in encoder. Each process notes how many images it has embedded."""

import os
import sys
from pathlib import Path

import pytest

from lnoise.cli import main
from tests.stand_ins import stand_in_for_models

if __name__ == "__main__":
    sizes = stand_in_for_models(pytest.MonkeyPatch())
    main(["audit", *sys.argv[1:]])
    Path(f"embedded_{os.environ['RANK']}").write_text(str(sum(sizes)))
