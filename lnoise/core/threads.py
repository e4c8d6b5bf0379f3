"""Reading while the device works."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch import Tensor


def map_ahead(function: Callable[[Tensor], Any], items: list[Tensor]) -> Iterator[Any]:
    """`map`, with each result computed on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        pending = [pool.submit(function, item) for item in items[:1]]
        for item in items[1:]:
            pending.append(pool.submit(function, item))
            yield pending.pop(0).result()
        yield from (future.result() for future in pending)
