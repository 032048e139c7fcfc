"""Training across the processes that torchrun starts. Each sums over its share of the images; rank 0 leads."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from wsod.errors import UserError
from wsod.linear.lbfgs import Objective


@dataclass(frozen=True)
class Ranks:
    """This process among those of its job. Alone, it needs no torch.distributed."""

    rank: int = 0
    count: int = 1
    local: int = 0
    """Its number on this machine."""

    @classmethod
    def of_process(cls) -> Ranks:
        if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
            return cls()
        return cls(*(int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, n_items: int) -> slice:
        return slice(n_items * self.rank // self.count, n_items * (self.rank + 1) // self.count)

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Gradients are small and SciPy wants them on the CPU, so Gloo serves GPUs too."""
        if self.count == 1:
            yield
            return
        from torch import distributed

        if distributed.is_initialized():
            raise UserError("This process is already in a torch.distributed group.\nTrain in processes of their own.")
        with self._contact():
            distributed.init_process_group("gloo")
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def total(self, array: np.ndarray) -> np.ndarray:
        """The sum of every rank's array, in float64."""
        array = np.array(array, np.float64, order="C")
        if self.count > 1:
            import torch

            with self._contact():
                torch.distributed.all_reduce(torch.from_numpy(array))
        return array

    def from_leader(self, array: np.ndarray) -> np.ndarray:
        return self.total(array if self.leads else np.zeros(array.shape))

    def solve(
        self, local_sum: Objective, shape: tuple[int, int], solver: Callable[[Objective], np.ndarray]
    ) -> np.ndarray:
        """Rank 0 runs `solver` on the sum over all ranks, which the others serve. All return its parameters."""

        def announce(finished: bool, parameters: np.ndarray) -> tuple[bool, np.ndarray]:
            message = self.from_leader(np.append(parameters, finished))
            return bool(message[-1]), message[:-1].reshape(shape)

        def add(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = local_sum(parameters)
            sums = self.total(np.append(gradient, value))
            return float(sums[-1]), sums[:-1].reshape(shape)

        if self.leads:
            return announce(True, solver(lambda parameters: add(announce(False, parameters)[1])))[1]
        while True:
            finished, parameters = announce(False, np.zeros(shape))
            if finished:
                return parameters
            add(parameters)

    @contextmanager
    def _contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise UserError(
                f"Rank {self.rank} lost contact with the other ranks: {str(error).splitlines()[0]}\n"
                "See the log of the one that stopped. The same command continues from the last checkpoint."
            ) from error
