"""timm's and torchvision's models, with their own normalisation as the first layer."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lnoise.errors import loading, require
from lnoise.networks import siglip
from lnoise.networks.heads import head_of

TORCHVISION = "torchvision/"


class Backbone(nn.Module):
    """Any timm or torchvision model.

    Args:
        num_classes: The number of outputs.
        name: A timm name, such as resnet50.tv_in1k, or a torchvision one, such as torchvision/vgg16 or
            torchvision/resnet50.IMAGENET1K_V1.
        pretrained: Start from the model's published weights, with a new last layer.
        image_size: The side of the input. By default the model's own.
        kaiming_head: Start the last layer from Kaiming-normal weights and a zero bias, as GRIP's code does.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        num_classes: int,
        name: str = "resnet18",
        pretrained: bool = False,
        image_size: int | None = None,
        kaiming_head: bool = False,
    ) -> None:
        super().__init__()
        create = _from_torchvision if name.startswith(TORCHVISION) else _from_timm
        advice = "; check the network" if pretrained else ""
        advice += ", or set --model.pretrained false" if pretrained and num_classes else ""
        with loading(name, advice):
            self.model, config = create(name.removeprefix(TORCHVISION), num_classes, pretrained, image_size)
        self.image_size: int = config["size"]
        self.fixed_size: bool = config["fixed"]
        self.register_buffer("mean", torch.tensor(config["mean"]).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(config["std"]).view(1, -1, 1, 1))
        if kaiming_head:
            head: Any = head_of(self.model)
            nn.init.kaiming_normal_(head.weight)
            if head.bias is not None:
                nn.init.zeros_(head.bias)

    def forward(self, images: Tensor) -> Tensor:
        if self.fixed_size and images.shape[2:] != (self.image_size, self.image_size):
            images = interpolate(images, self.image_size, mode="bilinear")
        return self.model((images - self.mean) / self.std)


def _from_timm(name: str, num_classes: int, pretrained: bool, size: int | None) -> tuple[nn.Module, dict[str, Any]]:
    import timm  # It takes a second to import, and most runs on small images never need it.

    require(
        timm.is_model(name), f"network {name!r} is not CNN7, FastCNN, a class path, a timm name or {TORCHVISION}NAME"
    )
    published: Any = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    size = size or published.input_size[-1]
    fixed = published.fixed_input_size
    options: dict[str, Any] = {"img_size": size} if fixed and size != published.input_size[-1] else {}
    has_own_source = pretrained and name == siglip.NAME
    model = timm.create_model(name, pretrained=pretrained and not has_own_source, num_classes=num_classes, **options)
    if has_own_source:
        siglip.load_image_tower(model)
    return model, {"size": size, "fixed": fixed, "mean": published.mean, "std": published.std}


def _from_torchvision(
    name: str, num_classes: int, pretrained: bool, size: int | None
) -> tuple[nn.Module, dict[str, Any]]:
    from torchvision import models  # Slow to import, and an audit of features never needs it.

    name, _, tag = name.partition(".")
    require(name in models.list_models(models), f"torchvision has no classifier named {name!r}")
    weights = models.get_model_weights(name)[tag or "DEFAULT"]
    preset = weights.transforms()
    options = {}
    if name in ("inception_v3", "googlenet"):
        options = {"aux_logits": False, "transform_input": True, "init_weights": not pretrained}
    fixed = name.startswith(("vit_", "maxvit"))
    options |= {"image_size": preset.crop_size[0]} if name.startswith("vit_") else {}
    model = models.get_model(name, num_classes=num_classes, **options)
    if pretrained:
        # torchvision renames old keys as it loads them, so they are taken from a model of its own.
        _take_weights(model, models.get_model(name, weights=weights).state_dict())
    size = preset.crop_size[0] if fixed or size is None else size
    return model, {"size": size, "fixed": fixed, "mean": preset.mean, "std": preset.std}


def _take_weights(model: nn.Module, published: dict[str, Tensor]) -> None:
    """All of them, but for a last layer of another shape."""
    own = model.state_dict()
    head = head_of(model)
    head_name = next(name for name, layer in model.named_modules() if layer is head)
    is_new = {key for key in own if key.rpartition(".")[0] == head_name and own[key].shape != published[key].shape}
    # In place, since the dict also carries each layer's version.
    own.update({key: published[key] for key in own.keys() - is_new})
    model.load_state_dict(own)


def is_model_name(name: str) -> bool:
    import timm

    is_well_formed = re.fullmatch(rf"({TORCHVISION})?[\w-]+(\.[\w-]+)?", name) is not None
    return is_well_formed and (name.startswith(TORCHVISION) or timm.is_model(name))
