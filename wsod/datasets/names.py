"""Match the picture names of one source with those of another, and keep names as text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.errors import UserError, some_of


def stem(name: str) -> str:
    """The file name without folders or a picture suffix. `a.1` keeps its `.1`."""
    return bare(name).rpartition("/")[2]


def bare(name: str) -> str:
    start, dot, suffix = name.rpartition(".")
    return start if (dot + suffix).lower() in SUFFIXES else name


def as_file_name(name: str) -> str:
    """Percent-encode what a file name cannot hold on some system."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*%]', lambda match: f"%{ord(match[0]):02X}", name)


def as_xml_text(name: str) -> str:
    """Replace the characters that XML has no way to hold."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", name)


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def match_names(wanted: Sequence[str], available: Sequence[str], where: Path) -> list[int | None]:
    """For each wanted name, its index in `available`: by relative path, else by unique stem, else None.

    A stem does not join two names that both have folders, unless one path ends with the other:
    `cat/1.jpg` is not `dog/1.jpg`.
    """
    paths = [_tidy(name) for name in available]
    by_path = {path: index for index, path in enumerate(paths)}
    names = [_tidy(name) for name in wanted]
    by_stem = defaultdict(list)
    for index, path in enumerate(() if by_path.keys() >= set(names) else paths):
        by_stem[stem(path)].append(index)

    def find(name: str) -> int | None:
        if name in by_path:
            return by_path[name]
        alike = [index for index in by_stem.get(stem(name), ()) if "/" not in name or _same_tail(name, paths[index])]
        if len(alike) > 1:
            raise UserError(
                f"{name} could be any of {some_of([available[index] for index in alike])} in {where}.\n"
                "Name the picture by its whole relative path."
            )
        return alike[0] if alike else None

    return [find(name) for name in names]


def _same_tail(a: str, b: str) -> bool:
    a, b = "/" + bare(a).lstrip("/"), "/" + bare(b).lstrip("/")
    return a.endswith(b) or b.endswith(a)
