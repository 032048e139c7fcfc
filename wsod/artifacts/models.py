"""Model files: named arrays, and the settings that turn a picture into the model's input."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, create, digest, open_artifact
from wsod.settings.model import ModelSettings


@dataclass(frozen=True)
class StoredModel:
    path: Path
    header: Header
    threshold: float
    """Boxes that score at least this are confident."""
    groups: dict[str, dict[str, np.ndarray]]
    """The arrays of each part of the model, as `/windows/weights` is `groups["windows"]["weights"]`."""

    @cached_property
    def digest(self) -> str:
        """Of the weights too: other hardware or another release can fit other weights to the same inputs."""
        return digest(self.header.digest, *(array for group in self.groups.values() for array in group.values()))

    @cached_property
    def settings(self) -> ModelSettings:
        return ModelSettings.of(self.header.settings)

    @property
    def thresholds(self) -> np.ndarray:
        """(n_classes,): each class's own threshold, or else the model's."""
        shared = np.full(len(self.header.classes), self.threshold)
        return self.groups.get("thresholds", {}).get("classes", shared)

    @property
    def refined(self) -> bool:
        return "head" in self.groups

    @property
    def uses_details(self) -> bool:
        """Whether its head reads the backbone's earlier blocks too."""
        return self.header.settings.get("head_details", False)


def write_model(model: StoredModel) -> None:
    with create(model.path, model.header) as file:
        file.attrs["threshold"] = model.threshold
        for name, arrays in model.groups.items():
            file.create_group(name).update(arrays)


def read_model(path: Path) -> StoredModel:
    with open_artifact(path, "model") as (file, header):
        groups = {
            name: {key: np.asarray(array[()]) for key, array in group.items()}
            for name, group in file.items()
            if name != "classes"
        }
        return StoredModel(path, header, float(file.attrs["threshold"]), groups)
