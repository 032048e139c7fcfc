"""The state of a training run, from which it continues after a kill."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, create, digest, open_artifact, parts_folder, remove_parts
from wsod.errors import UserError
from wsod.runtime.progress import log

CHECKPOINT_SECONDS = 20


class Checkpoints:
    """Named sets of arrays among the parts of `output`. Only a run with the same header digest sees them."""

    def __init__(self, output: Path, header: Header) -> None:
        self.output, self.folder, self.key = output, parts_folder(output), header.digest
        self._saved = time.monotonic()

    def due(self) -> bool:
        """Whether enough work has been done since the last `save` to be worth another."""
        return time.monotonic() - self._saved >= CHECKPOINT_SECONDS

    def save(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Replace the set `name`, atomically. The arrays' names must have no slash."""
        with create(self._path(name), Header("checkpoint", {}, digest=self._checksum(arrays))) as file:
            file.update(arrays)
        self._saved = time.monotonic()

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """None if the set was never saved, or is damaged."""
        if not (path := self._path(name)).exists():
            return None
        with suppress(UserError):
            with open_artifact(path, None) as (file, header):
                arrays = {key: np.asarray(file[key][()]) for key in file}
            if header.digest == self._checksum(arrays):
                return arrays
        log.warning("%s is damaged; its work is done again.", path)
        return None

    def clear(self) -> None:
        """Call once the output is written."""
        remove_parts(self.output)

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.key}.{name}.checkpoint"

    def _checksum(self, arrays: Mapping[str, np.ndarray]) -> str:
        return digest(self.key, sorted(arrays), *(np.asarray(arrays[key]) for key in sorted(arrays)))
