"""The default encoder's own parts, on a tiny model of its kind."""

import json

import open_clip
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from lnoise.core import hardware
from lnoise.networks import siglip
from lnoise.networks.class_names import in_words
from lnoise.networks.eight_bit import EightBitLinear
from tests.helpers import assert_same

TINY = {"embed_dim": 16, "depth": 1, "num_heads": 2}
CONFIG = {
    "embed_dim": 16,
    "vision_cfg": {"layers": 1, "width": 16, "head_width": 8},
    "text_cfg": {"context_length": 4, "vocab_size": 4, "width": 16, "heads": 2, "layers": 1}
    | {"no_causal_mask": True, "pool_type": "last"},
}


@pytest.fixture
def towers(tmp_path, monkeypatch):
    torch.manual_seed(0)
    image = timm.create_model(siglip.NAME, num_classes=0, **TINY).eval()
    text = open_clip.CustomTextCLIP(**CONFIG).text.eval()
    weights = image.state_dict(prefix="visual.trunk.") | text.state_dict(prefix="text.")
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": CONFIG}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "cat": 2, "<pad>": 3}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(siglip, "_fetched", lambda file: tmp_path / file)
    return image, text


def test_the_image_tower_loads_whole_and_keeps_its_edge_positions_at_a_smaller_size(towers):
    same, smaller = (timm.create_model(siglip.NAME, num_classes=3, img_size=size, **TINY) for size in (224, 160))
    siglip.load_image_tower(same), siglip.load_image_tower(smaller)
    images = torch.rand(2, 3, 224, 224)
    assert_same(same.forward_features(images), towers[0].forward_features(images))
    assert_same(smaller.pos_embed[0, [0, 9, -1]], towers[0].pos_embed[0, [0, 13, -1]])


def test_phrases_are_lowered_padded_and_cut(towers):
    found = siglip.TextTower()(["A Cat.", "cat " * 9], torch.device("cpu"), torch.float32)
    assert_same(found, towers[1](torch.tensor([[1, 2, 3, 3], [2, 2, 2, 2]])).detach(), 1e-5)


@pytest.mark.skipif(not hardware.has_native_int8("cpu"), reason="this CPU has no 8-bit kernels")
@given(st.integers(0, 99), st.sampled_from([0, 1e-3, 1, 1e3]), st.booleans())
def test_eight_bits_are_near_float32_even_at_their_extremes_and_ignore_the_rest_of_the_batch(seed, scale, is_extreme):
    torch.manual_seed(seed)
    layer, tokens = nn.Linear(64, 32).requires_grad_(False), scale * torch.randn(3, 5, 64)
    if is_extreme:
        layer.weight.fill_(1)
        tokens.fill_(scale)
    found = EightBitLinear(layer)(tokens)
    assert (found - layer(tokens)).norm() <= 0.03 * layer(tokens).norm()
    assert_same(EightBitLinear(layer)(tokens[:1]), found[:1], 1e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("012.Yellow_headed_Blackbird", "Yellow headed Blackbird"),
        ("n02085620-Chihuahua", "Chihuahua"),
        ("GoldenRetriever", "Golden Retriever"),
        ("737-800", "737 800"),
        ("猫", "猫"),
    ],
)
def test_a_name_is_read_as_words(name, words):
    assert in_words(name) == words
