"""What the base asks of a method, and gives it."""

from pathlib import Path

import pytest
import torch

import lnoise
from lnoise.methods.parts.small_loss import SmallLoss
from lnoise.report.sections import Matrix, Strip, Strips
from tests.helpers import Tiny, fit, summary


@pytest.mark.parametrize("kind", [lnoise.Method, type("Empty", (lnoise.Method,), {}), SmallLoss])
def test_a_method_without_its_equations_cannot_be_made(kind):
    with pytest.raises(TypeError, match="abstract"):
        kind()


def test_a_method_adds_to_the_summary_and_the_page():
    class Telling(lnoise.CrossEntropy):
        def findings(self):
            return {"answer": 42}

        def report_sections(self):
            strip = Strip("<b>", {"grey": torch.rand(1, 4, 4)})
            return [Matrix("mine", "My matrix", torch.eye(3) * 0.37), Strips("more", "My pictures", "", [strip])]

    fit(Telling(network=Tiny), max_epochs=1)
    page = Path("out/report.html").read_text()
    assert summary()["answer"] == 42
    assert (page.count(">0.37<"), page.count('alt="grey"'), page.count("<figcaption>&lt;b&gt;")) == (3, 1, 1)
