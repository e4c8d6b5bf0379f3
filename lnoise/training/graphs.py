"""Recording a piece of work as a CUDA graph, which is then replayed with one launch."""

import warnings
from collections.abc import Callable
from functools import cache

import torch

Work = Callable[[], None]


class RecordingError(Exception):
    """CUDA refused to record the work, none of which has been done."""


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def rehearse(work: Work, device: torch.device) -> bool:
    """Do `work` on the stream that will record it, as CUDA's libraries need. Returns whether it can be recorded."""
    stream = _side_stream(device)
    mode = torch.cuda.get_sync_debug_mode()
    stream.wait_stream(torch.cuda.current_stream(device))
    with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(stream):
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    torch.cuda.current_stream(device).wait_stream(stream)
    return not any("called a synchronizing" in str(warning.message) for warning in caught)


def record(work: Work, device: torch.device) -> Work:
    """Do `work` once, and return what does it again, on whatever its tensors hold by then."""
    graph = torch.cuda.CUDAGraph()
    try:
        # A capture that fails would leave its own stream as the current one.
        with torch.cuda.stream(torch.cuda.current_stream(device)), torch.cuda.graph(graph, stream=_side_stream(device)):
            work()
    except RuntimeError as error:
        raise RecordingError(str(error).partition("\n")[0]) from error
    graph.replay()
    return graph.replay
