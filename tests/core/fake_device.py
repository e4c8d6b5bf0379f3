"""A GPU's rules on the CPU: each storage is marked as on the host or on the device, and what would fail is listed."""

import traceback
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

# Apple's, since it has every rule of CUDA's and no float64 besides.
DEVICE = torch.device("mps", 0)
MAY_MIX = {"copy_", "type_as", "expand_as", "view_as", "_has_compatible_shallow_copy_type", "__set__", "backward"}
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "bincount"}
# On CUDA their gradients are refused under `deterministic=True`.
NOT_DETERMINISTIC = {"grid_sample", "adaptive_avg_pool2d", "adaptive_max_pool2d"}


def is_on_device(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_device", False)


def tensors_in(*values):
    nested = (tensors_in(*value) if isinstance(value, list | tuple) else [value] for value in values)
    return [value for part in nested for value in part if isinstance(value, torch.Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().is_on_device = True
    return result


class FakeDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.faults, self.operations, self.may_wait = set(), 0, True

    @contextmanager
    def recording(self):
        """As in a CUDA graph, nothing may wait for the device or come from the host."""
        self.may_wait = False
        try:
            yield
        finally:
            self.may_wait = True

    def note(self, is_fault, kind):
        if is_fault:
            frames = [frame for frame in traceback.extract_stack() if "/lnoise/" in frame.filename]
            self.faults.add(f"{kind} at {frames[-1].filename}:{frames[-1].lineno}" if frames else kind)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        inputs = tensors_in(*args, *kwargs.values())
        there = [tensor for tensor in inputs if is_on_device(tensor)]
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu"):
            return DEVICE if function.__self__.__name__ == "device" else False
        if name in ("to", "cpu"):
            return self.move(args[0], *(["cpu"] if name == "cpu" else args[1:]), **kwargs)
        asked = None if name == "_parse_to" else kwargs.get("device")
        goes_there = bool(there) if asked is None else torch.device(asked).type == DEVICE.type
        if asked is not None and goes_there:
            kwargs["device"] = "cpu"
            self.note(name in ("tensor", "as_tensor") and not there and not self.may_wait, "a wait")
        if there:
            self.operations += 1
            self.check(name, args, inputs)
        result = function(*args, **kwargs)
        if not goes_there or (name == "copy_" and not is_on_device(args[0])):
            return result
        self.note(any(tensor.dtype == torch.float64 for tensor in tensors_in(result)), "float64")
        return marked(result)

    def check(self, name, args, inputs):
        here = [tensor for tensor in inputs if tensor.ndim and not is_on_device(tensor)]
        if name in ("__getitem__", "__setitem__"):
            # The host may index the device, and fill a slice of it.
            index = tensors_in(args[1])
            self.note(not is_on_device(args[0]) and any(map(is_on_device, index)), "mixed devices")
            self.note(index and any(value is tensor for value in args[2:] for tensor in here), "mixed devices")
            self.note(here and not self.may_wait, "a wait")
        else:
            self.note(here and name not in MAY_MIX, "mixed devices")
        self.note(name in ("numpy", "__array__"), "NumPy")
        self.note(name in WAITING and not self.may_wait, "a wait")
        is_learnt_through = torch.is_grad_enabled() and inputs[0].requires_grad
        self.note(name in NOT_DETERMINISTIC and is_learnt_through, "no deterministic gradient")

    def move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], torch.Tensor):
            args = (DEVICE if is_on_device(args[0]) else "cpu", args[0].dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        goes_there = is_on_device(tensor) if device is None else device.type == DEVICE.type
        crosses = goes_there != is_on_device(tensor)
        result = tensor.to(dtype=dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        self.note(goes_there and result.dtype == torch.float64, "float64")
        self.note(crosses and not self.may_wait, "a wait")
        return marked(result) if goes_there else result
