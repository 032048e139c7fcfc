"""A folder of class folders, or a plain folder of images."""

from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.datasets.model import Dataset, Entry, class_key
from wsod.datasets.names import stem
from wsod.datasets.readers.folders import (
    DERIVED_FOLDERS,
    IMAGE_FOLDERS,
    MARKERS,
    is_image,
    is_visible,
    suffix_of,
    unread_files,
)
from wsod.datasets.readers.splits import Source, is_split_name, split_folders, split_kind
from wsod.errors import UserError, some_of

OTHER_IMAGES = (".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm")
LABEL_FILES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".xml", ".yaml", ".yml")


def read_class_folders(source: Source, files: Sequence[str]) -> Dataset:
    """Each subfolder is a class. With no subfolders, nothing is tagged. `files` lists the folder."""
    root = source.path
    if source.split:
        raise UserError(f"{root} is read as class folders.\nPass the folder of the split, without `:{source.split}`.")
    problems = unread_files(root, files)
    paths = [path for path in files if is_image(path)]
    tables = [str(root / file) for file in files if suffix_of(file) in LABEL_FILES and file.count("/") < 2]
    pass_table = f"To use tags or boxes from a file, pass that file in place of the folder: {some_of(tables)}."
    if not paths:
        fault = problems[0] if problems else f"{root} holds no pictures."
        remedies = [
            f"Pass pictures with these suffixes: {' '.join(sorted(SUFFIXES))}.",
            "If the folder has a label file for each picture, say where the pictures are with --images.",
        ]
        raise UserError(f"{fault}\n{' '.join(remedies + [pass_table] * bool(tables))}")
    classes, faults = class_folders(root, paths)
    problems += faults
    if classes and (loose := [path for path in paths if "/" not in path]):
        problems.append(f"These pictures of {root} are in no class folder, so have no tags: {some_of(loose)}.")
    problems += [pass_table] * bool(tables)
    entries = [Entry(path, stem(path), [top] if (top := top_folder(path)) in classes else None) for path in paths]
    return Dataset(root, root, entries, _empty_classes(root, files) if classes else [], problems=problems)


def top_folder(path: str) -> str:
    """Empty for a file that lies in the root."""
    return path.partition("/")[0] if "/" in path else ""


def class_folders(root: Path, paths: Sequence[str]) -> tuple[set[str], list[str]]:
    """The top-level folders of these image paths that are classes, and the problems with the others."""
    folders = {*map(top_folder, paths)} - {""}
    only_subfolders = folders - {top_folder(path) for path in paths if path.count("/") == 1}
    splits = split_folders(folders)
    if only_subfolders != folders:  # train/cat/1.jpg, beside predict/1.jpg
        splits |= {name for name in only_subfolders if is_split_name(name)}
    training = [name for name in splits if split_kind(name) == "train"]
    if training or (splits and splits == folders):
        return set(), [
            f"The folders {some_of(sorted(splits))} in {root} are splits, not classes. "
            f"For tags, pass one of them, such as {root / min(training or splits)}."
        ]
    if len(folders) == 1 and only_subfolders:
        inner = root / min(folders)
        return set(), [f"{inner} holds only other folders, so it is no class. For tags, pass {inner}."]
    others = splits | {name for name in folders if class_key(name) in IMAGE_FOLDERS}
    if others - splits:
        others |= {name for name in folders if class_key(name) in DERIVED_FOLDERS}
    problem = (
        f"These folders of {root} are not named like classes, so their pictures have no tags: "
        f"{some_of(sorted(others))}. Rename one that is a class."
    )
    return folders - others, [problem] if others else []


def _empty_classes(root: Path, files: Sequence[str]) -> list[str]:
    """Class folders with no image that can be read. A folder of other files is no class."""
    filled = {top_folder(path) for path in files if is_image(path) or suffix_of(path) not in OTHER_IMAGES}
    return [
        folder.name
        for folder in root.iterdir()
        if folder.name not in filled
        and is_visible(folder.name)
        and not is_split_name(folder.name)
        and folder.is_dir()
        and not any(inner.is_dir() or inner.name in MARKERS for inner in folder.iterdir())
    ]
