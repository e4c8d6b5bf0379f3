"""What the base asks of a method, and gives it."""

from pathlib import Path

import pytest
import torch
from torch.nn.functional import cross_entropy

import lnoise
from lnoise.core.batch import Batch
from lnoise.methods.parts.small_loss import SmallLoss
from lnoise.report.sections import Matrix, Strip, Strips
from tests.helpers import Tiny, assert_same, fit, summary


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


def test_balance_is_cross_entropy_with_class_weights():
    labels, weights = torch.tensor([0, 0, 0, 1]), torch.tensor([2 / 3, 2])
    logits = torch.randn(4, 2, requires_grad=True)
    ours = cross_entropy(Batch(logits, labels, labels, class_weights=weights).through(torch.nn.Identity()), labels)
    assert_same(ours, cross_entropy(logits, labels))
    theirs = cross_entropy(logits, labels, weights)
    assert_same(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)), 1e-6)
