"""run-tags.json: a run's data and its tags, so that later commands need only the run's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.json_files import read_json, write_json
from wsod.datasets.model import Tags

RUN_TAGS, TEST_TAGS = "run-tags.json", "run-test-tags.json"
VERSION = 1


@dataclass(frozen=True)
class RunTags:
    tags: Tags
    """As the data gave them, before any correction, with the model's classes. Its root follows `--images`."""
    digests: list[str]
    """Of each of its pictures. Copies of a picture have the same labels."""

    def labels_of(self, digests: Sequence[str]) -> np.ndarray:
        """(len(digests), n_classes): 1 present, −1 absent, and 0 where nothing is known, as of other pictures."""
        rows = {digest: row for row, digest in enumerate(self.digests)}
        return np.pad(self.tags.labels, ((0, 1), (0, 0)))[[rows.get(digest, -1) for digest in digests]]


def write_run_tags(folder: Path, run_tags: RunTags, name: str = RUN_TAGS) -> None:
    """Write `run_tags` to the file `name` in a run's `folder`."""
    tags, images = run_tags.tags, []
    for path, digest, labels in zip(tags.paths, run_tags.digests, tags.labels, strict=True):
        present, unknown = ([tags.classes[column] for column in np.flatnonzero(labels == n)] for n in (1, 0))
        fields = {"image": path, "digest": digest, "tags": present if labels.any() else None}
        images.append(fields | {"unknown": unknown} if unknown and labels.any() else fields)
    about = {"data": str(tags.source.absolute()), "root": str(tags.root.absolute()), "classes": tags.classes}
    write_json(folder / name, VERSION, {**about, "images": images}, levels=2)


def read_run_tags(folder: Path, name: str = RUN_TAGS) -> RunTags | None:
    """The file `name` of the run in `folder`. None if it has none, as an unfinished run or one of wsod 0.1."""
    return read_json(folder / name, VERSION, _parsed, "Move it away, and `wsod run` will write it again.")


def _parsed(content: dict[str, Any]) -> RunTags:
    classes, images = content["classes"], content["images"]
    columns = {name: column for column, name in enumerate(classes)}
    labels = np.zeros((len(images), len(classes)), np.int8)
    for row, fields in zip(labels, images, strict=True):
        if fields["tags"] is not None:
            row[:] = -1
            row[[columns[name] for name in fields.get("unknown", ())]] = 0
            row[[columns[name] for name in fields["tags"]]] = 1
    tags = Tags(Path(content["data"]), Path(content["root"]), [fields["image"] for fields in images], classes, labels)
    return RunTags(tags, [fields["digest"] for fields in images])
