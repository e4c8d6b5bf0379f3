"""A method's state besides its weights."""

import torch
from torch import Tensor

from lnoise import speed
from lnoise.errors import require

MAX_ENTRIES = 2**31


class Bank(dict[str, Tensor]):
    """Named tensors that go into checkpoints, most with one row per sample index.

    They are not buffers, so DDP and mixed precision leave them alone. Ranks stay merged because each writes the whole
    `Batch`, from which the sampler's padding is already gone.
    """

    size = 0
    device = torch.device("cpu")

    def allocate(self, name: str, *shape: int, fill: float = 0, dtype: torch.dtype = torch.float32) -> None:
        """Make room for one value of `shape` per sample."""
        entries = torch.Size((self.size, *shape)).numel()
        require(entries <= MAX_ENTRIES, f"samples x classes is {entries:,}, above the limit of {MAX_ENTRIES:,}")
        self[name] = torch.full((self.size, *shape), fill, dtype=dtype, device=self.device)

    def move(self, device: torch.device) -> None:
        self.device = device
        for name, tensor in self.items():
            self[name] = tensor.to(device, speed.widest_float(device) if tensor.dtype == torch.float64 else None)
