"""Finding out, from one example, in which form a network runs quickly and rightly."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from lnoise.core.batch import evaluating
from lnoise.networks.build import eager


def prefer_channels_last(network: nn.Module, example: Tensor) -> Tensor:
    """Switch to the quicker layout unless the network flattens with `view`. Returns the output for `example`."""
    with torch.inference_mode(False), torch.no_grad(), evaluating(network):
        try:
            return network.to(memory_format=torch.channels_last)(example)
        except RuntimeError:
            return network.to(memory_format=torch.contiguous_format)(example)


def strides_over_one_pixel(network: nn.Module, example: Tensor) -> bool:
    """Whether a strided convolution is left with one row or column. In bf16, the CPU's gradient is then garbage."""
    network = eager(network)
    sides = []
    strided = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1]
    with ExitStack() as hooks, torch.no_grad(), evaluating(network):
        for layer in strided:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: sides.extend(inputs[0].shape[2:])))
        if strided:
            network(example)
    return 1 in sides
