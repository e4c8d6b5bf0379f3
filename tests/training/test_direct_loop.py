"""Steps that go round Lightning's hooks, and their replay, give the result of Lightning's own loop."""

from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import lnoise
from lnoise.core import hardware
from lnoise.muon import Muon
from lnoise.training import graphs, stepper
from tests.helpers import METHODS, arrays, assert_same, data, fit, method, state_of

REPLAYABLE = [name for name in METHODS if vars(getattr(lnoise, name)).get("replayable")]
# What waits for the device, or takes a value from the host that a replay would not take again.
FORBIDDEN = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "bincount", "equal")


class Recording(TorchDispatchMode):
    """A CUDA graph's behaviour on the CPU: the same operations on the same tensors, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__
        assert not any(word in name for word in FORBIDDEN), name
        assert not (name.startswith("index.") and any(i is not None and i.dtype == torch.bool for i in args[1]))
        result = operation(*args, **kwargs or {})
        if "profiler" not in str(operation):
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        renewed = {}

        def current(tensor):
            return renewed.get(id(tensor), tensor)

        with torch.no_grad():
            for operation, args, kwargs, recorded in self.calls:
                args, kwargs = tree_map_only(torch.Tensor, current, (args, kwargs))
                results = tree_leaves(operation(*args, **kwargs))
                renewed |= {id(old): new for old, new in zip(tree_leaves(recorded), results, strict=True)}


@pytest.fixture(autouse=True)
def _on_any_device(monkeypatch):
    monkeypatch.setattr(hardware, "is_held_up_by_python", lambda device: True)


@pytest.fixture
def recordings(monkeypatch):
    made = []

    def record(work, device):
        with Recording() as recording:
            work()
        made.append(recording)
        return recording.replay

    if not torch.cuda.is_available():
        monkeypatch.setattr(graphs, "can_record", lambda device: True)
        monkeypatch.setattr(graphs, "rehearse", lambda work, device: work() or True)
        monkeypatch.setattr(graphs, "record", record)
    else:
        monkeypatch.setattr(graphs, "record", lambda *args, real=graphs.record: made.append(1) or real(*args))
    return made


@pytest.fixture
def direct_steps(monkeypatch):
    taken, step = [], stepper.Stepper.__call__
    monkeypatch.setattr(stepper.Stepper, "__call__", lambda self, batch: taken.append(1) or step(self, batch))
    return taken


def six_batches():
    return data(train=arrays(55), batch_size=8)


def test_the_papers_main_methods_are_replayable():
    assert {"CrossEntropy", "MentorNet", "GRIP", "CoTeaching", "JoCoR", "MInsCorr", "Triage"} <= set(REPLAYABLE)


@pytest.mark.parametrize("name", REPLAYABLE)
def test_a_replayed_run_equals_lightnings(name, recordings):
    # Rates that float32 holds exactly, since Adam would blow a rounding up.
    rates = {"optimizer": partial(torch.optim.Adam, lr=2**-9), "lr_scheduler": partial(lnoise.StepDecay, gamma=0.5)}
    settings = {"network": partial(lnoise.CNN7, width=1 / 32), **rates}
    if name == "Triage":
        settings |= {"network": partial(lnoise.FastCNN, width=1 / 16), "hardened_share": 0.5}
        settings["optimizer"] = partial(Muon, lr=2**-3, head_lr=2**-9, bias_lr=2**-6)
    runs = {direct: method(name, **settings) for direct in (False, True)}
    for direct, model in runs.items():
        fit(model, six_batches(), direct_steps=direct, enable_checkpointing=False, accelerator="auto", benchmark=False)
    assert len(recordings) == sum(model.timeline.lengths)
    assert_same(state_of(runs[True]), state_of(runs[False]), tolerance=0.05 if torch.cuda.is_available() else 1e-4)


def test_direct_steps_are_exact_and_resume_exactly(direct_steps):
    slow, quick, resumed = (method("GRIP", stateful=True) for _ in range(3))
    through_lightning = fit(slow, six_batches(), direct_steps=False)
    assert not direct_steps
    each_epoch = ModelCheckpoint("epochs", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    direct = fit(quick, six_batches(), callbacks=[each_epoch], enable_progress_bar=True)
    assert len(direct_steps) == 4 * 4
    assert direct.fit_loop.state_dict() == through_lightning.fit_loop.state_dict()
    fit(resumed, six_batches(), ckpt_path="epochs/epoch=1.ckpt")
    assert_same(state_of(quick), state_of(slow))
    assert_same(state_of(resumed), state_of(slow))


@pytest.mark.parametrize(
    "settings",
    [
        {"callbacks": [LambdaCallback(on_after_backward=lambda *_: None)]},
        {"callbacks": [ModelCheckpoint(every_n_train_steps=4)]},
        {"gradient_clip_val": 1.0},
        {"accumulate_grad_batches": 2},
        {"val_check_interval": 2},
        {"max_steps": 9},
        {"max_time": "00:01:00:00"},
        {"precision": "64-true"},
    ],
)
def test_whatever_watches_a_step_sees_every_one(settings, direct_steps):
    fit(method("GRIP"), six_batches(), max_epochs=1, **settings)
    assert not direct_steps


def test_a_subclass_goes_through_lightning(direct_steps):
    class Mine(lnoise.CrossEntropy):
        pass

    fit(Mine(network=partial(lnoise.CNN7, width=1 / 32)), six_batches(), max_epochs=1)
    assert not direct_steps


def test_a_methods_own_hook_sees_every_step():
    model, seen = method("GRIP"), []
    model.on_train_batch_end = lambda outputs, batch, number: seen.append(number)
    fit(model, six_batches(), max_epochs=1)
    assert seen == list(range(6))


def test_a_network_with_hooks_is_not_replayed(recordings):
    network, seen = lnoise.CNN7(3, width=1 / 32), []
    network.head.register_full_backward_hook(lambda *_: seen.append(1))
    fit(method("CrossEntropy", network=network), six_batches(), max_epochs=1, accelerator="auto")
    assert (len(seen), recordings) == (6, [])


def test_a_step_that_cannot_be_recorded_is_taken_all_the_same(recordings, monkeypatch):
    def refuse(work, device):
        raise graphs.RecordingError("not permitted")

    monkeypatch.setattr(graphs, "record", refuse)
    plain, refused = (method("GRIP", network=partial(lnoise.CNN7, width=1 / 32), optimizer=None) for _ in range(2))
    fit(plain, six_batches(), max_epochs=1, direct_steps=False)
    with pytest.warns(UserWarning, match="cannot be replayed"):
        fit(refused, six_batches(), max_epochs=1)
    assert_same(state_of(refused), state_of(plain), tolerance=1e-4)
