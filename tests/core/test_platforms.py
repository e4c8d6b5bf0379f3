"""What only goes wrong on some hardware, or with several ranks."""

import os
from functools import partial
from unittest.mock import patch

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.accelerators import CUDAAccelerator
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d

import lnoise
from lnoise.core import hardware, ranks
from lnoise.core.batch import Batch
from lnoise.core.sync_norm import SyncNorm
from lnoise.export import export
from lnoise.training import trainer as trainer_module
from tests.helpers import assert_same, fit, method


def test_synced_batchnorm_keeps_timms_activations_and_is_undone():
    network, images = timm.create_model("test_efficientnet").eval(), torch.rand(2, 3, 32, 32)
    before, kinds, sync = network(images), [type(layer) for layer in network.modules()], SyncNorm()
    assert any(isinstance(layer, nn.SyncBatchNorm) for layer in sync.apply(network).modules())
    assert_same(network(images), before)
    assert [type(layer) for layer in sync.revert(network).modules()] == kinds


def test_a_fit_puts_its_own_converter_in_the_place_of_lightnings(monkeypatch):
    # PyTorch syncs BatchNorm on GPUs alone, so the layers stay as they are.
    with patch.object(SyncNorm, "apply", side_effect=lambda model: model) as applied:
        monkeypatch.setattr(SyncNorm, "revert", lambda _, model: model)
        fit(method("CrossEntropy"), strategy="ddp", sync_batchnorm=True, max_epochs=1)
    torch.distributed.destroy_process_group()
    assert applied.called


@given(st.integers(1, 12), st.integers(2, 5))
def test_all_ranks_give_batchnorm_the_same_mode(size, count):
    network, modes, rows = nn.Sequential(nn.BatchNorm1d(1)), set(), torch.arange(size)
    network.register_forward_pre_hook(lambda layer, _: modes.add(layer.training))
    for rank in range(count):
        with patch.multiple(ranks, count=lambda: count, rank=lambda rank=rank: rank, gather=lambda own, _: own):
            Batch(ranks.own(torch.rand(size, 1)), rows, rows).through(network)
    assert len(modes) == 1


@pytest.mark.skipif(not hasattr(os, "fork") or torch.cuda.is_initialized(), reason="needs a fork before CUDA starts")
def test_choosing_the_precision_leaves_cuda_alone_in_a_process_that_may_fork(monkeypatch):
    parent = os.getpid()
    monkeypatch.setattr(CUDAAccelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: os.getpid() != parent)
    assert trainer_module._has_native_bf16("auto", devices=2)
    assert not hardware.has_native_bf16("cuda")


def test_an_exported_program_runs_on_another_device():
    model = method("Triage", network=partial(lnoise.FastCNN, width=1 / 16), optimizer=None)
    fit(model, max_epochs=1)
    export(model, "model.pt2")
    loaded = torch.export.load("model.pt2").module()
    assert not any("device" in part.code for part in loaded.modules() if isinstance(part, torch.fx.GraphModule))
    probabilities, _ = loaded.to("meta")(torch.rand(5, 3, 8, 8, device="meta"))
    assert (probabilities.device.type, probabilities.shape) == ("meta", (5, 3))


@given(st.integers(8, 70), st.integers(8, 70))
def test_cnn7_pools_as_pytorchs_adaptive_layer_does(height, width):
    network, images = lnoise.CNN7(3, width=1 / 32).eval(), torch.rand(1, 3, height, width)
    assert_same(network(images), network.head(adaptive_avg_pool2d(network.features(images), 4).flatten(1)), 1e-5)


@pytest.mark.parametrize(("kernel", "dtype"), [(8, torch.float32), (7, torch.bfloat16)])
def test_a_cpu_does_not_stride_over_one_pixel_in_bf16(kernel, dtype):
    """The weights' gradient would be whatever the memory held."""
    layers = [nn.Conv2d(3, 4, kernel), nn.Conv2d(4, 4, 3, stride=2, padding=1), nn.Flatten(), nn.Linear(4, 3)]
    trained_in = set()
    layers[1].register_forward_hook(lambda _, __, output: trained_in.update([output.dtype] * output.requires_grad))
    runner = fit(method("CrossEntropy", network=nn.Sequential(*layers)), precision="bf16-mixed", max_epochs=1)
    assert runner.results.summary["precision"] == {torch.float32: "32-true", torch.bfloat16: "bf16-mixed"}[dtype]
    assert trained_in == {dtype}
