"""Spread work over the cores that this process may use, with results in a fixed order."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from wsod.runtime.control_groups import cpu_quota, memory_quota

WAITING_ROOMS: WeakKeyDictionary[object, int] = WeakKeyDictionary()
"""For each living object that gathers work for a GPU, how many threads may wait in it."""

_cpu_quota = cache(cpu_quota)


def core_count() -> int:
    """This process's share of the cores that its affinity and its control group allow."""
    return max(1, math.ceil(min(os.process_cpu_count() or 1, _cpu_quota())) // _local_ranks())


def memory_limit() -> int:
    """This process's share, in bytes, of the memory that the machine has and its control group allows."""
    import psutil

    return int(min(psutil.virtual_memory().total, memory_quota())) // _local_ranks()


def _local_ranks() -> int:
    """How many processes torchrun started on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def one_blas_thread() -> AbstractContextManager[object]:
    """Further threads of NumPy's and SciPy's BLAS spin beside the workers, and their number changes the rounding."""
    return _loaded_blas("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _loaded_blas(with_scipy: bool) -> Any:
    """The search takes milliseconds, so it is repeated only once SciPy has loaded its own copy."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], limit: int | None = None
) -> Iterator[Result]:
    """Like `map`, with one thread a core, up to `limit`. It runs only a few items ahead, so memory stays bounded.

    Threads that wait for a GPU use no core, so they come on top.
    """
    workers = core_count() + max(WAITING_ROOMS.values(), default=0)
    workers = min(workers, limit or workers)
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 4 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
