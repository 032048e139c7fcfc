"""`DATA:SPLIT`, and the names that people give to the splits of a data set."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from wsod.datasets.model import class_key
from wsod.datasets.readers.text import words_of
from wsod.errors import UserError, some_of

KINDS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "holdout", "tst"), "test"),
}
FILLERS = frozenset(("set", "data", "dataset", "image", "images", "img", "imgs", "split", "public", "private"))
"""Words that leave a split's name one: `train_images`, `PublicTest`."""
ALSO_CLASSES = ("train", "training", "valid", "dev")
ALL = "all"


@dataclass(frozen=True)
class Source:
    """DATA as the user gave it."""

    given: Path
    path: Path
    """Without the split."""
    split: str | None
    images: Path | None

    @classmethod
    def of(cls, given: Path, images: Path | None) -> Source:
        path, _, split = str(given).rpartition(":")
        if path and split and not os.path.exists(given) and os.path.exists(path):  # noqa: PTH110
            return cls(given, Path(path), split, images)
        return cls(given, given, None, images)

    def refuse_split(self) -> None:
        """For data that has no splits."""
        if self.split not in (None, ALL):
            raise UserError(f"{self.path} has no splits.\nLeave out `:{self.split}`.")

    def choose(self, splits: Sequence[str]) -> tuple[list[bool], list[str]]:
        """Which items to read, and a note on the others. Unless a split was asked for, they are those for training.

        splits: each item's split. Items with an empty one are for training, if no others are.
        """
        counts = Counter(splits)
        if not any(counts):
            self.refuse_split()
        if self.split == ALL or not any(counts) or (self.split is None and len(counts) == 1):
            return [True] * len(splits), []
        wanted = self.split or "train"
        chosen = {name for name in counts if class_key(name) == class_key(wanted)}
        if kind := KINDS.get(wanted.casefold()):
            chosen |= {name for name in counts if split_kind(name) == kind}
            chosen = chosen or ({""} & counts.keys() if kind == "train" else set())
        others = [f"{self.path}:{name}" for name in counts if name and name not in chosen]
        if not chosen:
            raise UserError(f"{self.path} has no split `{wanted}`.\nPass one of {some_of(others, 6)}.")
        notes = [f"{self.path} stands for its {wanted} split. It also has {some_of(others, 6)}."]
        if unmarked := counts[""] * ("" not in chosen):
            notes.append(f"{self.path}: {unmarked} entries are in no split, and are left out.")
        return [name in chosen for name in splits], notes if self.split is None else []


@lru_cache(maxsize=2**12)
def split_kind(name: str) -> str | None:
    """`train`, `val` or `test`, if one word of the name says so."""
    return next((KINDS[word] for word in words_of(name) if word in KINDS), None)


def is_split_name(name: str) -> bool:
    """Whether the name says nothing but its split: `val2017` does, and `test tube` does not."""
    return split_kind(name) is not None and not _other_words(name)


def split_folders(names: Collection[str]) -> set[str]:
    """Those of these sibling folders that are splits. Beside `bus` and `car`, `train` is a class."""
    kinds: dict[tuple[str, ...], set[str | None]] = {}
    candidates = [name for name in names if split_kind(name)]
    for name in candidates:
        kinds.setdefault(_other_words(name), set()).add(split_kind(name))
    return {
        name
        for name in candidates
        if len(kinds[_other_words(name)]) > 1
        or (is_split_name(name) and (len(names) == 1 or class_key(name) not in ALSO_CLASSES))
    }


def splits_of_paths(paths: Sequence[str]) -> list[str]:
    """For each relative path, its first folder that is a split, or an empty text."""
    children: dict[tuple[str, ...], set[str]] = {}
    folders = [tuple(path.split("/")[:-1]) for path in paths]
    for parts in set(folders):
        for depth, name in enumerate(parts):
            children.setdefault(parts[:depth], set()).add(name)
    splits = {above: split_folders(names) for above, names in children.items()}
    return [next((name for depth, name in enumerate(parts) if name in splits[parts[:depth]]), "") for parts in folders]


def _other_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(name) if not (word in KINDS or word in FILLERS or word.isdecimal()))
