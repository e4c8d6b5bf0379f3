"""timm's models, with their own normalisation as the first layer."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lnoise.errors import InputError, require


class Backbone(nn.Module):
    """Any timm model.

    Args:
        num_classes: The number of outputs.
        name: The model's name, such as resnet18 or resnet50.tv_in1k.
        pretrained: Start from the model's published weights, with a new last layer.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, num_classes: int, name: str = "resnet18", pretrained: bool = False) -> None:
        super().__init__()
        require(timm.is_model(name), f"network {name!r} is not CNN7, a class path or a name in timm.list_models()")
        try:
            self.model = timm.create_model(name, pretrained=pretrained, num_classes=num_classes)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from error
        config = timm.data.resolve_model_data_config(self.model)
        self.image_size: int = config["input_size"][-1]
        self.fixed_size = bool(self.model.pretrained_cfg.get("fixed_input_size"))  # type: ignore[union-attr,operator]
        self.register_buffer("mean", torch.tensor(config["mean"]).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(config["std"]).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.fixed_size and images.shape[2:] != (self.image_size, self.image_size):
            images = interpolate(images, self.image_size, mode="bilinear")
        return self.model((images - self.mean) / self.std)
