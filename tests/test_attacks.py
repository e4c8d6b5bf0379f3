from functools import partial

import pytest
import torch

import lnoise
from experiments.benchmarks.plain import advertorch_pgd
from lnoise.attacks import PGD, frozen
from tests.helpers import assert_same, fit, method


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = lnoise.CNN7(10, width=0.125)
    network(torch.rand(16, 3, 32, 32))
    return network.eval()


@pytest.mark.parametrize("random_start", [True, False])
def test_pgd_equals_advertorch(network, random_start):
    images, labels = torch.rand(4, 3, 32, 32).mul(1.2).sub(0.1).clamp(0, 1), torch.arange(4)
    torch.manual_seed(1)
    ours = PGD(network, random_start=random_start).perturb(images, labels)
    torch.manual_seed(1)
    assert_same(ours, advertorch_pgd(network, rand_init=random_start).perturb(images, labels))


def test_folding_batchnorm_keeps_the_function(network):
    images, folded = torch.rand(4, 3, 32, 32), frozen(network)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    assert_same(folded(images), network(images), 1e-5)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_the_attack_works_in_every_gradient_mode(network, mode):
    with mode():
        images, labels = torch.rand(4, 3, 32, 32), torch.arange(4)
        attacked = PGD(frozen(network), steps=5).perturb(images, labels)
        before, after = (network(x).log_softmax(1)[range(4), labels] for x in (images, attacked))
    assert (after > before).all()


def test_inscorr_takes_an_advertorch_attack():
    ours, theirs = method("MInsCorr"), method("MInsCorr", attack=partial(advertorch_pgd, nb_iter=2, rand_init=False))
    fit(ours), fit(theirs)
    assert_same(theirs.state_dict(), ours.state_dict(), 1e-5)
