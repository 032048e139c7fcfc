"""What a solver carries from pass to pass, saved now and then so that it continues after a kill."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Protocol

import numpy as np

CHECKPOINT = "solver"


class CheckpointStore(Protocol):
    """Named sets of arrays that outlive the process. Each problem needs a store of its own."""

    def due(self) -> bool:
        """Whether enough work has been done since the last `save` to be worth another."""

    def save(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Replace the set `name`. The arrays change afterwards, so they must be written or copied now."""

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """The set `name`, or None if there is none."""


class SolverState:
    """The arrays and numbers that decide a solver's next steps. Without a store, nothing is saved."""

    def __init__(self, store: CheckpointStore | None = None) -> None:
        self._store = store
        self._saved = {} if store is None else dict(store.load(CHECKPOINT) or {})
        self._kept: dict[str, tuple[object, tuple[str, ...]]] = {}

    def keep(self, name: str, holder: object, *attributes: str) -> None:
        """Put these attributes of `holder` into every checkpoint. If the last run saved them, set them first."""
        if self.resumes(name):
            for attribute in attributes:
                saved = self._saved.pop(f"{name}.{attribute}")
                setattr(holder, attribute, saved if saved.ndim else saved.item())
        self._kept[name] = holder, attributes

    @contextmanager
    def variables(self, name: str, **initial: object) -> Iterator[SimpleNamespace]:
        """Variables that are kept while the block runs."""
        holder = SimpleNamespace(**initial)
        self.keep(name, holder, *initial)
        yield holder
        del self._kept[name]

    def resumes(self, name: str) -> bool:
        """Whether the last run saved something under `name` that has not been taken up yet."""
        return any(key.startswith(f"{name}.") for key in self._saved)

    def save_if_due(self) -> None:
        """Call at a point that a new run reaches from its start without doing any work."""
        if self._store is not None and self._store.due():
            arrays = {
                f"{name}.{attribute}": np.asarray(getattr(holder, attribute))
                for name, (holder, attributes) in self._kept.items()
                for attribute in attributes
            }
            self._store.save(CHECKPOINT, arrays)
