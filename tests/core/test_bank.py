"""A name in the bank has one owner."""

import copy
import pickle

import pytest
import torch
from torch.nn.functional import cross_entropy

import lnoise
from lnoise.methods.parts.history import History
from tests.helpers import Tiny, assert_same, fit, method


class Counting(lnoise.Method):
    def earlier_stages(self, epochs):
        return [1]

    def on_stage_start(self):
        self.bank.allocate("seen")
        self.bank["steps"] = torch.zeros(())

    def loss(self, logits, batch):
        self.bank["seen"][batch.index] += 1
        self.bank["steps"] = self.bank["steps"] + 1
        return cross_entropy(logits, batch.labels)


def test_a_method_assigns_to_its_names_and_takes_them_again_in_each_stage():
    model = Counting(network=Tiny)
    fit(model, max_epochs=2)
    assert (model.bank["seen"].max(), model.bank["steps"]) == (2, 6)
    for twin in (copy.deepcopy(model.bank), pickle.loads(pickle.dumps(model.bank))):
        assert_same(dict(twin), dict(model.bank))


@pytest.mark.parametrize(
    ("base", "hook", "use", "message"),
    [
        (Counting, "on_stage_start", lambda own: own.bank.allocate("belief"), "'belief' is taken by the base class"),
        (Counting, "on_epoch_trained", lambda own: own.bank.update(kept=torch.ones(41)), "'kept' is taken by the base"),
        (Counting, "on_stage_start", lambda own: own.bank.update(seen=torch.ones(41)), "'seen' is taken"),
        (Counting, "on_epoch_trained", lambda own: own.bank.allocate("steps"), "'steps' is taken"),
        (lnoise.GRIP, "on_stage_start", lambda own: own.bank.allocate("soft_labels"), "taken by SoftLabelEMA"),
        (lnoise.Triage, "on_stage_start", lambda own: own.bank.allocate("bias"), "'bias' is taken"),
        (lnoise.PLC, "on_stage_start", lambda own: History(own).reset(2), "'history' is taken"),
    ],
)
def test_a_taken_name_is_refused(base, hook, use, message):
    clashing = type("Clashing", (base,), {hook: lambda own: (getattr(base, hook)(own), use(own))})
    with pytest.raises(lnoise.InputError, match=message):
        fit(clashing(network=Tiny))


def test_a_callback_cannot_overwrite_a_methods_state():
    with pytest.raises(lnoise.InputError, match="taken by SoftLabelEMA"):
        fit(method("OLS"), callbacks=[lnoise.SoftLabelEMA()])
