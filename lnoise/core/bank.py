"""A method's state besides its weights."""

from collections import UserDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from lnoise.core import hardware
from lnoise.errors import require

MAX_ENTRIES = 2**31


class Bank(UserDict[str, Tensor]):
    """Named tensors that go into checkpoints, most with one row per sample index.

    They are not buffers, so DDP and mixed precision leave them alone. Ranks stay merged because each writes the whole
    `Batch`, from which the sampler's padding is already gone.

    A method takes its names when a stage starts, each once, and may then assign to them. The names that the base and
    the callbacks have reserved are theirs alone.

    Attributes:
        size: The number of sample indices.
    """

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self.device = torch.device("cpu")
        self._owners: dict[str, str] = {}
        self._taken: set[str] = set()
        self._is_starting_stage = False

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        # `+=` assigns the tensor that is already there.
        if tensor is self.get(name):
            return
        if self._is_starting_stage:
            self.take(name)
        self._require_unreserved(name)
        self.data[name] = tensor

    def allocate(self, name: str, *shape: int, fill: float = 0, dtype: torch.dtype = torch.float32) -> None:
        """Take `name` for one value of `shape` per sample."""
        self.take(name)
        self.data[name] = self.per_sample(*shape, fill=fill, dtype=dtype)

    def per_sample(self, *shape: int, fill: float = 0, dtype: torch.dtype = torch.float32) -> Tensor:
        """A new tensor of `size` x `shape`."""
        entries = torch.Size((self.size, *shape)).numel()
        require(entries <= MAX_ENTRIES, f"samples x classes is {entries:,}, above the limit of {MAX_ENTRIES:,}")
        return torch.full((self.size, *shape), fill, dtype=dtype, device=self.device)

    def take(self, *names: str) -> None:
        """Take names for this stage, such as those of tensors that come later in it."""
        for name in names:
            self._require_unreserved(name)
            require(
                name not in self._taken,
                f"the bank's {name!r} is taken; choose another name, or write into it, as bank[{name!r}][:] = ...",
            )
            self._taken.add(name)

    def reserve(self, owner: str, *names: str) -> None:
        """Set names aside for the base or a callback, which writes them with `put`."""
        for name in names:
            if self._owners.get(name) != owner:
                self._require_unreserved(name)
                self._owners[name] = owner

    def put(self, name: str, tensor: Tensor) -> None:
        """The owner's way to write a reserved name."""
        self.data[name] = tensor

    def _require_unreserved(self, name: str) -> None:
        if name in self._owners:
            require(False, f"the bank's {name!r} is taken by {self._owners[name]}; choose another name")

    @contextmanager
    def starting_stage(self) -> Iterator[None]:
        """The earlier stage's tensors stay, but their names are free again. In the block, assigning takes a name."""
        self._taken = set()
        self._is_starting_stage = True
        try:
            yield
        finally:
            self._is_starting_stage = False

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        self.data = dict(saved)
        self._taken = set()

    def move(self, device: torch.device) -> None:
        self.device = device
        for name, tensor in self.items():
            dtype = hardware.widest_float(device) if tensor.dtype == torch.float64 else None
            self.data[name] = tensor.to(device, dtype)
