"""Continue a fit after a kill. SciPy's L-BFGS cannot save its state, but asks the same when told the same.

So each evaluation is recorded, and a new run is answered from the record until that ends.
"""

from collections.abc import Iterator

import numpy as np

from wsod.linear.lbfgs import Objective
from wsod.structured import CheckpointStore

FIELDS = "parameters", "values", "gradients"
Call = tuple[np.ndarray, float, np.ndarray]


class Recorded:
    """An objective whose evaluations are kept in a store, in numbered pages that are each written once."""

    PAGE_BYTES = 2**25

    def __init__(self, objective: Objective, store: CheckpointStore, name: str) -> None:
        self.objective, self.store, self.name = objective, store, name
        self.replayed = 0
        self._number = 0
        self._page: list[Call] = []
        self._past = self._read()

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        past = next(self._past, None)
        # Another machine's solver rounds differently, which is no reason to start over.
        if past and np.abs(past[0] - parameters).max() <= 1e-6 * np.abs(parameters).max():
            self.replayed += 1
            self._page.append(past)
            return float(past[1]), past[2]
        self._past = iter(())
        value, gradient = self.objective(parameters)
        self._page.append((parameters.astype(np.float32), value, gradient))
        if self.store.due() or len(self._page) * gradient.nbytes > self.PAGE_BYTES:
            self.flush()
        return value, gradient

    def flush(self) -> None:
        if self._page:
            columns = map(np.array, zip(*self._page, strict=True))
            self.store.save(f"{self.name}-{self._number}", dict(zip(FIELDS, columns, strict=True)))
            self._turn_page()

    def _read(self) -> Iterator[Call]:
        while page := self.store.load(f"{self.name}-{self._number}"):
            yield from zip(*(page[field] for field in FIELDS), strict=True)
            self._turn_page()

    def _turn_page(self) -> None:
        self._number, self._page = self._number + 1, []
