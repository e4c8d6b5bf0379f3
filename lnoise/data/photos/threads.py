"""The threads that decode and crop images."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch


def pool_of(workers: int) -> ThreadPoolExecutor:
    """A pool that lasts as long as this process. A forked child gets its own, since threads do not survive a fork."""
    return _pool(workers, os.getpid())


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(workers)
    all_started = Barrier(workers)
    usual = torch.get_num_threads()

    def work_alone(_: int) -> None:
        # Otherwise each thread would start a team of its own for every small resize.
        torch.get_num_threads()
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(work_alone, range(workers)))
    # The count belongs to each thread, but the last one set is also what later threads start with.
    torch.set_num_threads(usual)
    return pool
