import re

import pytest
import torch
from torchvision import models
from torchvision.models import vision_transformer

import lnoise
from tests.helpers import assert_same

# Each with what its published file calls the weights, and the layer that a new class count replaces.
PUBLISHED = {
    "squeezenet1_1": (lambda key: key, "classifier.1."),
    "mnasnet0_5": (lambda key: key, "classifier.1."),
    "densenet121": (lambda key: re.sub(r"(denselayer\d+\.(?:norm|conv))", r"\1.", key), "classifier."),
    "vit_b_32": (lambda key: key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"), "heads.head."),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_torchvision_model_keeps_every_published_weight_but_its_head(name, monkeypatch):
    thin = {"num_layers": 1, "hidden_dim": 24, "mlp_dim": 8}
    make_vit = vision_transformer._vision_transformer
    monkeypatch.setattr(vision_transformer, "_vision_transformer", lambda **options: make_vit(**options | thin))
    (renamed, head), weights = PUBLISHED[name], models.get_model(name).state_dict()
    file = type(weights)((renamed(key), value) for key, value in weights.items())
    if name == "mnasnet0_5":
        file._metadata = weights._metadata
    if name == "densenet121":
        file = {key: value for key, value in file.items() if "num_batches" not in key}
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: file)

    network = lnoise.Backbone(3, f"torchvision/{name}", pretrained=True).eval()
    states = network.model.state_dict(), weights
    assert_same(*({key: value for key, value in state.items() if not key.startswith(head)} for state in states))
    assert network.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert (network.image_size, network(torch.rand(1, 3, 64, 64)).shape) == (224, (1, 3))


@pytest.mark.parametrize(
    ("name", "size"), [("vgg16", 224), ("torchvision/inception_v3", 299), ("inception_resnet_v2", 299)]
)
def test_backbones_know_their_input_size(name, size):
    with torch.device("meta"):
        network = lnoise.Backbone(5, name)
        assert (network.image_size, network(torch.rand(2, 3, size, size)).shape) == (size, (2, 5))
