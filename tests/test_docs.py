import re

import pytest

from tests.helpers import METHODS, ROOT


def run_examples(page):
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, namespace)
    return namespace


def test_the_new_method_learns():
    assert run_examples("docs/extending.md")["trainer"].results.summary["test_accuracy"] > 0.85


@pytest.mark.parametrize(("page", "result"), [("docs/runs.md", "model"), ("docs/data.md", "data")])
def test_the_examples_run(page, result):
    assert run_examples(page)[result].num_classes == 10


def test_the_audit_finds_its_examples_wrong_labels():
    assert (run_examples("docs/audit.md")["table"]["index"][:45] < 50).mean() > 0.9


def test_every_method_is_in_the_table():
    assert set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/methods.md").read_text(), re.MULTILINE)) == set(METHODS)
