"""An audit that torchrun has started on several devices."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed as dist

# One node may take hours longer than another to decode its images.
PATIENCE = timedelta(days=1)


@contextmanager
def with_other_processes(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The audit's `options` for this process."""
    if not dist.is_torchelastic_launched():
        yield options
        return
    has_gpu = torch.cuda.is_available() and options["device"] != "cpu"
    device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu"
    if has_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if has_gpu else "gloo", timeout=PATIENCE)
    try:
        yield options | {"distributed": True, "device": device}
    finally:
        dist.destroy_process_group()
