"""A transformer's linear layers in 8-bit arithmetic, for CPUs that have instructions for it."""

import torch
from torch import Tensor, nn

# One short of the most, which leaves room for bf16's rounding.
INPUT_LEVELS = 126
# With a bit more, a CPU without VNNI would overflow as it sums a pair of products.
WEIGHT_LEVELS = 63
# The quick kernel takes inputs without a sign.
ZERO = 128


class EightBitLinear(nn.Module):
    """Each token has a scale of its own, so an image's features do not depend on the rest of its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach().float()
        self.scales = _scales(weight, WEIGHT_LEVELS)[:, 0]
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.bias = layer.bias.detach()

    def forward(self, tokens: Tensor) -> Tensor:
        scales = _scales(tokens, INPUT_LEVELS).to(tokens.dtype)
        # Through int8, since PyTorch converts to that six times as quickly. The sum wraps round.
        levels = (tokens / scales).round_().to(torch.int8).view(torch.uint8).add_(ZERO)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, tokens.dtype, "none", [], ""
        )
        return torch.addcmul(self.bias, product, scales)


def _scales(rows: Tensor, levels: int) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / levels


def to_eight_bits(blocks: nn.Module) -> None:
    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            blocks.set_submodule(name, EightBitLinear(layer))
