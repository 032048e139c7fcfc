"""Match the image names of one source with those of another, and keep names as text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.errors import UserError, some_of

SPELLINGS = {".jpeg": ".jpg", ".jpe": ".jpg", ".jfif": ".jpg", ".tiff": ".tif"}
MAX_DEPTH = 64
"""Only so many of a path's last folders are compared."""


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


def match_names(wanted: Sequence[str], available: Sequence[str], where: Path) -> list[int | None]:
    """For each wanted name its index in `available`, or None. One to one, in time linear in the names.

    The first of these rules that finds any name serves for all, so that one missing picture is never taken for
    its mask or its thumbnail:

    1. The same path. A name may lack its suffix, or spell it otherwise: `cat/1` and `cat/1.JPEG` are `cat/1.jpg`.
    2. One path ends with the other: `1.jpg` and `/home/me/cat/1.jpg` are `cat/1.jpg`, but `dog/1.jpg` is not.
    3. The same path with another suffix, as after converting all pictures.

    Pass all the names of a source in one call. Two names that fit only the same picture both get None. A name
    that fits several is refused, and `where` names the source of `available` in that message.
    """
    names, paths = [_tidy(name) for name in wanted], [_tidy(name) for name in available]
    by_path = {path: index for index, path in enumerate(paths)}
    found = {name: by_path[name] for name in names if name in by_path}
    if rest := [name for name in dict.fromkeys(names) if name not in found]:
        free = by_path.keys() - found.keys()
        for rule in _rules([path for path in by_path if path in free]):
            found |= {name: by_path[path] for name, path in _one_to_one(rest, rule, where).items()}
            if found:
                break
    return [found.get(name) for name in names]


Rule = Callable[[str], list[str]]
"""From a name to the paths that it fits."""


def _rules(paths: Sequence[str]) -> Iterable[Rule]:
    whole = _grouped((bare(path).lstrip("/"), path) for path in paths)
    yield lambda name: _of_like_suffix(name, whole.get(bare(name), ()))

    by_tail = _grouped((tail, path) for path in paths for tail in _tails(path))

    def by_ending(name: str) -> list[str]:
        longest, *shorter = _tails(name)
        groups = by_tail.get(longest, ()), *(whole.get(tail, ()) for tail in shorter)
        return next(filter(None, (_of_like_suffix(name, group) for group in groups)), [])

    yield by_ending
    yield lambda name: whole.get(bare(name), [])


def _one_to_one(names: Sequence[str], rule: Rule, where: Path) -> dict[str, str]:
    fits = {name: rule(name) for name in names}
    certain = {paths[0] for paths in fits.values() if len(paths) == 1}
    found = {}
    for name, paths in fits.items():
        left = paths if len(paths) == 1 else [path for path in paths if path not in certain]
        if len(left) > 1:
            raise UserError(
                f"{name} could be any of {some_of(left)} in {where}.\nName the picture by its whole relative path."
            )
        if left:
            found[name] = left[0]
    uses = Counter(found.values())
    return {name: path for name, path in found.items() if uses[path] == 1}


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _tails(name: str) -> list[str]:
    """`a/b/c.jpg` gives `a/b/c`, `b/c` and `c`."""
    parts = bare(name).lstrip("/").split("/")[-MAX_DEPTH:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _suffix(name: str) -> str:
    suffix = name[len(bare(name)) :].lower()
    return SPELLINGS.get(suffix, suffix)


def _of_like_suffix(name: str, paths: Iterable[str]) -> list[str]:
    suffix = _suffix(name)
    return [path for path in paths if not suffix or _suffix(path) in ("", suffix)]


def _grouped(pairs: Iterable[tuple[str, str]]) -> Mapping[str, list[str]]:
    groups = defaultdict(list)
    for key, path in pairs:
        groups[key].append(path)
    return groups
