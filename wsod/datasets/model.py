"""The one data model behind every format."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsod.boxes import as_boxes, clip
from wsod.errors import UserError, some_of

Box = tuple[float, float, float, float]
CocoId = int | str
Sizes = Mapping[int, tuple[int, int]]
"""Upright width and height, by a picture's index in its data set."""


@lru_cache(maxsize=2**16)
def class_key(name: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one class."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Instance(NamedTuple):
    name: str
    box: Box
    difficult: bool = False
    """Neither a hit nor a miss in scoring."""
    crowd: bool = False
    """A difficult box around many objects."""
    area: float | None = None
    """Of its outline, where the format gives one. COCO AP sorts objects into sizes by it."""


@dataclass
class Entry:
    """What a reader found out about one image. `tags` is None where nothing is known, and `instances` without boxes."""

    path: str
    source_id: str
    tags: list[str] | None = None
    instances: list[Instance] | None = None
    stated_size: tuple[int, int] | None = None

    def add(self, name: str, box: Box | None = None, difficult: bool = False, crowd: bool = False) -> None:
        """Record an object of the class `name`: a tag unless it is `difficult`, and an instance if it has a `box`."""
        self.tags, self.instances = self.tags or [], self.instances or []
        if not difficult:
            self.tags.append(name)
        if box is not None:
            self.instances.append(Instance(name, box, difficult or crowd, crowd))

    @property
    def is_negative(self) -> bool:
        return self.tags == [] and not self.instances

    @property
    def class_names(self) -> list[str]:
        return [*(self.tags or ()), *(instance.name for instance in self.instances or ())]

    @property
    def unboxed(self) -> list[str]:
        """The tags that have no box here. The image holds such objects, but nobody said where."""
        boxed = {class_key(instance.name) for instance in self.instances or ()}
        return [name for name in dict.fromkeys(self.tags or ()) if class_key(name) not in boxed]


@dataclass(frozen=True)
class Objects:
    """A picture's true boxes: boxes (n, 4), class indices (n,), difficult (n,)."""

    boxes: np.ndarray
    classes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray | None = None
    """(n,) which of the difficult boxes are crowds. None stands for none of them."""
    unboxed: tuple[int, ...] = ()
    """Classes that the image holds without a box. A detection of one is neither right nor wrong."""


NO_OBJECTS = Objects(as_boxes([]), np.empty(0, np.int64), np.empty(0, bool))


@dataclass(frozen=True)
class Tags:
    """All that weak training may know of a data set.

    labels: (n_images, n_classes) int8; 1 present, −1 absent, 0 unknown.
    """

    source: Path
    root: Path
    paths: list[str]
    classes: list[str]
    labels: np.ndarray

    def labels_for(self, classes: Sequence[str]) -> np.ndarray:
        """The labels with columns in the order of `classes`; a class never mentioned here is absent."""
        columns = {class_key(name): column for column, name in enumerate(self.classes)}
        if not any(class_key(name) in columns for name in classes):
            raise UserError(
                f"{self.source} has tags for none of the classes {', '.join(classes)}.\n"
                "Pass data that is tagged with these classes."
            )
        absent = -self.labels.any(axis=1, keepdims=True).astype(np.int8)
        return np.hstack([self.labels, absent])[:, [columns.get(class_key(name), -1) for name in classes]]


@dataclass(frozen=True)
class Dataset:
    source: Path
    root: Path
    entries: list[Entry]
    declared_classes: list[str] = field(default_factory=list)
    """Classes that the format names even if no picture has them."""
    category_ids: dict[str, CocoId] = field(default_factory=dict)
    """COCO's own id of each class name. Empty for the other formats."""
    notes: list[str] = field(default_factory=list)
    """What was understood in a way that the user should know of."""
    problems: list[str] = field(default_factory=list)
    """What was passed over."""
    scaled: bool = False
    """Whether wsod itself turned the boxes into pixels, so that their unit is not in doubt."""

    @property
    def paths(self) -> list[str]:
        return [entry.path for entry in self.entries]

    @property
    def has_boxes(self) -> bool:
        return any(entry.instances for entry in self.entries)

    def tags(self) -> Tags:
        """A class whose instances in a picture are all difficult is unknown there."""
        tagged = [(row, name) for row, entry in enumerate(self.entries) for name in entry.tags or ()]
        boxed = [(row, found.name) for row, entry in enumerate(self.entries) for found in entry.instances or ()]
        classes = _distinct_classes([*self.declared_classes, *(name for _, name in tagged + boxed)])
        column = {class_key(name): index for index, name in enumerate(classes)}
        labels = np.zeros((len(self.entries), len(classes)), np.int8)
        labels[[entry.tags is not None for entry in self.entries]] = -1
        for label, found in ((0, boxed), (1, tagged)):
            labels[[row for row, _ in found], [column[class_key(name)] for _, name in found]] = label
        return Tags(self.source, self.root, self.paths, classes, labels)

    def objects(self, classes: Sequence[str], sizes: Sizes | None = None) -> list[Objects | None]:
        """Each picture's true boxes, or None if it has only tags. Other classes than these get index −1.

        With `sizes`, the boxes are clipped to them.
        """
        column = {class_key(name): index for index, name in enumerate(classes)}
        instances = [instance for entry in self.entries for instance in entry.instances or ()]
        boxes = as_boxes([instance.box for instance in instances])
        columns = np.array([column.get(class_key(instance.name), -1) for instance in instances], np.int64)
        difficult = np.array([instance.difficult for instance in instances], bool)
        crowd = np.array([instance.crowd for instance in instances], bool)
        counts = [len(entry.instances or ()) for entry in self.entries]
        if sizes is not None:
            limits = [sizes.get(index, (np.inf, np.inf)) for index in range(len(counts))]
            boxes = clip(boxes, np.repeat(np.reshape(limits, (-1, 2)), counts, axis=0))
        spans = starmap(slice, pairwise(accumulate(counts, initial=0)))

        def objects_of(entry: Entry, span: slice) -> Objects:
            unboxed = tuple(column[key] for key in map(class_key, entry.unboxed) if key in column)
            return Objects(boxes[span], columns[span], difficult[span], crowd[span], unboxed)

        return [
            None if entry.instances is None else objects_of(entry, span)
            for entry, span in zip(self.entries, spans, strict=True)
        ]


def unused_classes(source: Path, names: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    """The problem, if a format's list of classes has some with no object, as a subset's or Roboflow's list does."""
    used = {name for entry in entries for name in entry.class_names}
    unused = [name for name in names if name not in used]
    return [f"{source} has no object of these classes, so they are left out: {some_of(unused)}."] if unused else []


def _distinct_classes(names: Iterable[str]) -> list[str]:
    """One spelling of each class, sorted: the commonest, and lower case in a tie."""
    counts = Counter(names)
    spelling = {class_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return [" ".join(unicodedata.normalize("NFC", spelling[key]).split()) for key in sorted(spelling)]
