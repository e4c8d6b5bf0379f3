"""What the hardware can do, and the settings that make the default path quick on it."""

import ctypes
import platform

import torch
from torch.optim import SGD, Adam, AdamW, Optimizer

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def has_native_bf16(device_type: str) -> bool:
    """Emulated bf16 is slower than float32, so only hardware support counts."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_native_int8(device_type: str) -> bool:
    has_kernels = device_type == "cpu" and torch.backends.mkldnn.is_available()
    return has_kernels and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def is_held_up_by_python(device: torch.device) -> bool:
    """On a CPU, Lightning's hooks are a hundredth or two of a step."""
    return device.type == "cuda"


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPUs have no float64."""
    return torch.float32 if device.type == "mps" else torch.float64


def describe(device: torch.device) -> str:
    """The hardware, for a table's caption."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else device.type


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 27)


def fuse(optimizer: Optimizer) -> None:
    """Use the fused kernel unless the user chose an implementation.

    Switching it on after construction leaves unscaling to Lightning, which would otherwise refuse to clip gradients.
    """
    if type(optimizer) in (SGD, Adam, AdamW):
        for group in optimizer.param_groups:
            if group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
                group["fused"] = all(p.device.type in ("cpu", "cuda") for p in group["params"])


def fits_on(device: torch.device, size_in_bytes: int) -> bool:
    """Whether data of this size can stay on the device and still leave room to train."""
    return device.type != "cuda" or size_in_bytes < torch.cuda.mem_get_info(device)[0] // 4
