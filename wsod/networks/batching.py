"""Gather the pictures that several threads have decoded into batches for a GPU."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

GPU_BATCH_PIXELS = 2**21


class Batcher(Generic[Result]):
    """Whichever thread finds the device free runs its own input with those of the same shape that wait.

    Every batch is filled up to one size, so a picture's result does not depend on its company.
    """

    def __init__(self, network: Callable[[Tensor, int], Sequence[Result]], size: int) -> None:
        """`network` takes a batch, and returns the results of its first so many inputs."""
        self.network, self.size = network, size
        self.device_lock, self.queue_lock = threading.Lock(), threading.Lock()
        self.waiting: defaultdict[torch.Size, deque[tuple[Tensor, Future[Result]]]] = defaultdict(deque)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Result]:
        """inputs: (1, ...) each, of one shape."""
        futures: list[Future[Result]] = [Future() for _ in inputs]
        with self.queue_lock:
            queue = self.waiting[inputs[0].shape]
            queue.extend(zip(inputs, futures, strict=True))
        while not futures[-1].done():
            with self.device_lock:
                if not futures[-1].done():
                    with self.queue_lock:
                        taken = [queue.popleft() for _ in range(min(len(queue), self.size))]
                    self._run(taken)
        return [future.result() for future in futures]

    def _run(self, taken: list[tuple[Tensor, Future[Result]]]) -> None:
        try:
            batch = torch.cat([taken[min(slot, len(taken) - 1)][0] for slot in range(self.size)])
            for (_, future), result in zip(taken, self.network(batch, len(taken)), strict=True):
                future.set_result(result)
        except Exception as error:
            for _, future in taken:
                future.set_exception(error)
