import logging
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.stand_ins import stand_in_for_models

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    monkeypatch.setenv("LNOISE_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def real_data():
    if "LNOISE_DATA" not in os.environ:
        pytest.skip("set LNOISE_DATA to a folder of prepared data sets")
    return Path(os.environ["LNOISE_DATA"])


@pytest.fixture
def encoded(monkeypatch):
    """Puts 4 x 4 pixels in the place of a pretrained model's features. Lists the size of each batch embedded."""
    return stand_in_for_models(monkeypatch)


@pytest.fixture
def server(tmp_path):
    """The address of a local server for the files in `served/`."""
    (tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as local:
        threading.Thread(target=local.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{local.server_port}/"
        local.shutdown()
