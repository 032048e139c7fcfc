"""Gather the pictures that several threads have decoded into batches for a GPU."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import torch
from torch import Tensor

from wsod.runtime.threads import WAITING_ROOMS

GPU_BATCH_PIXELS = 2**21
MAX_BATCH = 8
FILL_SECONDS = 0.1
"""How long an input waits for others to fill its batch."""


class Batcher[Result]:
    """The thread whose input fills a batch of one shape runs it. Per-image stages get the threads that this takes.

    A batch that does not fill in time is padded, so a picture's result does not depend on its company.
    """

    def __init__(self, network: Callable[[Tensor], Sequence[Result]], size: int) -> None:
        """`network` takes a batch, and returns a result for each input. `size` is brought to within 1 and 8."""
        self.network, self.size = network, min(max(size, 1), MAX_BATCH)
        self.device_lock, self.changed = threading.Lock(), threading.Condition()
        self.waiting: defaultdict[torch.Size, deque[tuple[Tensor, Future[Result]]]] = defaultdict(deque)
        self.callers: set[int] = set()
        WAITING_ROOMS[self] = 2 * self.size  # one batch fills while another runs

    def __call__(self, inputs: Sequence[Tensor]) -> list[Result]:
        """inputs: (1, ...) each, of one shape."""
        futures: list[Future[Result]] = [Future() for _ in inputs]
        with self.changed:
            self.callers.add(threading.get_ident())
            queue = self.waiting[inputs[0].shape]
            queue.extend(zip(inputs, futures, strict=True))
        while batch := self._take(queue, futures[-1]):
            with self.device_lock:
                self._run(batch)
        return [future.result() for future in futures]

    def _take(
        self, queue: deque[tuple[Tensor, Future[Result]]], last: Future[Result]
    ) -> list[tuple[Tensor, Future[Result]]]:
        """The next batch, or nothing once the caller's `last` input is in one."""

        def taken() -> bool:
            return last.running() or last.done()

        with self.changed:
            self.changed.wait_for(lambda: taken() or len(queue) >= self.size, FILL_SECONDS * (len(self.callers) > 1))
            batch = [] if taken() else [queue.popleft() for _ in range(min(len(queue), self.size))]
            for _, future in batch:
                future.set_running_or_notify_cancel()
            self.changed.notify_all()
        return batch

    def _run(self, batch: list[tuple[Tensor, Future[Result]]]) -> None:
        try:
            results = self.network(torch.cat([batch[min(slot, len(batch) - 1)][0] for slot in range(self.size)]))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=False):
                future.set_result(result)
