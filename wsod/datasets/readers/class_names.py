"""What holds for the class names of every format: some words name no class, and some names look like slips."""

import re
from dataclasses import replace

from wsod.datasets.model import Dataset, class_key
from wsod.errors import UserError, some_of

NEGATIVE = frozenset(("negative", "negatives", "background", "backgrounds"))
NO_CLASS = NEGATIVE | {
    *("_background_", "__background__", "no finding", "no findings", "no_finding", "no object", "no objects"),
    *("no_object", "no label", "no_label", "none", "nothing", "nan", "null", "n/a", "<na>", "-"),
}
"""A folder or tag with one of these names marks images that hold none of the classes."""
CLASS_IF_BOXED = frozenset(("negative", "none", "null", "nothing"))
"""With a box around it, such a thing is an object: a negative test strip, or a head with none of the helmets."""
UNLABELLED = frozenset(("unlabeled", "unlabelled"))
NOT_KNOWN = UNLABELLED | {"untagged", "unsorted", "unannotated", "?", "#n/a", "#ref!", "#value!", "#name?"}
"""A folder or tag with one of these names marks images of which nothing is known."""
LIKE_NO_CLASS = frozenset(("na", "no", "neg", "normal", "other", "others", "unknown", "empty", "blank", "healthy"))


def settle_classes(dataset: Dataset) -> Dataset:
    """Take out the words that name no class, refuse names that are not text, and remark on doubtful ones."""
    source, entries = dataset.source, dataset.entries
    names = {*dataset.declared_classes, *(name for entry in entries for name in entry.class_names)}
    _check_text(dataset, names)
    boxed = {class_key(instance.name) for entry in entries for instance in entry.instances or ()}
    absent = {name for name in names if class_key(name) in NO_CLASS - (boxed & CLASS_IF_BOXED)}
    unknown = {name for name in names if class_key(name) in NOT_KNOWN}
    dropped, has_boxes = absent | unknown, dataset.has_boxes
    for entry in entries:
        if found := dropped.intersection(entry.class_names):
            entry.tags = [name for name in entry.tags or () if name not in dropped]
            entry.instances = [instance for instance in entry.instances or () if instance.name not in dropped]
            if not entry.instances and (entry.tags or found & unknown or not has_boxes):
                entry.instances = None
            if entry.is_negative and found & unknown:
                entry.tags = None

    notes = [
        f"{source}: {_quoted(words)} is no class, and stands for {meaning}. If it is a class, give it another name."
        for words, meaning in (
            ({name for name in absent if class_key(name) not in NEGATIVE}, "none of the classes"),
            (unknown, "tags that are not known"),
        )
        if words
    ]
    if not dataset.has_boxes and (count := sum(entry.is_negative for entry in entries)):
        negatives = "1 picture is a negative" if count == 1 else f"{count} pictures are negatives"
        notes.append(f"{source}: {negatives}, with none of the classes.")
    classes = {class_key(name) for name in names - dropped}
    if doubtful := {key for key in classes - boxed if _says_absent(key, classes)}:
        notes.append(f"{source}: {_quoted(doubtful)} is read as a class. If it means no object, call it `negative`.")
    return replace(
        dataset,
        declared_classes=[name for name in dataset.declared_classes if name not in dropped],
        notes=dataset.notes + notes,
        problems=dataset.problems + _typing_slips(dataset, classes),
    )


def _check_text(dataset: Dataset, names: set[str]) -> None:
    for name in sorted(names):
        if re.search(r"[\ud800-\udfff]", name):
            raise UserError(f"{dataset.source}: the class name {name!a:.80} is not UTF-8 text.\nRename it in UTF-8.")
        if not class_key(name) or re.search(r"[\x00-\x08\x0e-\x1b\x7f]", name):
            raise UserError(
                f"{dataset.source}: the class name {name!r:.80} is blank or holds a control character.\nRename it."
            )


def _quoted(names: set[str]) -> str:
    return some_of([repr(name) for name in sorted(names)], 6)


def _says_absent(key: str, classes: set[str]) -> bool:
    denial = re.fullmatch(r"(?:no|not|non|without)[ _-]?(.+)", key)
    return key in LIKE_NO_CLASS or bool(denial and denial[1] in classes)


def _typing_slips(dataset: Dataset, classes: set[str]) -> list[str]:
    """The problem, for each pair of classes that differ only in punctuation."""
    seen: dict[str, str] = {}
    return [
        f"{dataset.source} has both {other!r} and {name!r}. They are read as two classes."
        for name in sorted(classes)
        if (other := seen.setdefault(re.sub(r"[\s_.:!?'\"-]", "", name), name)) != name
    ]
