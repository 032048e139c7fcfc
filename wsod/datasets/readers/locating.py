"""Find the image files that an annotation file names.

The names of one file were all written in one way. So they are all looked up in one way, the strictest that finds any,
and a missing image stays missing instead of being taken for a namesake.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import bare
from wsod.datasets.readers.folders import IMAGE_FOLDERS, is_derived, list_images
from wsod.datasets.readers.splits import Source
from wsod.errors import UserError, some_of

LOCAL_FILE = r"(?:\w+://[^/]*)?/data/local-files/?\?d=(.*)"
"""The address under which Label Studio serves a file from disk."""
URL = r"\w+://([^?#]*).*"
UPLOAD_PREFIX = r"^(?:[0-9a-f]{8}(?:-|__))+"
"""Label Studio puts the first kind before a file's name on upload, and the second on export."""
CONTAINERS = IMAGE_FOLDERS | {"labels", "label", "annotations", "annotation", "annots", "ann", "xml", "xmls", "json"}

Spellings = Callable[[str], Iterable[str]]


def locate(root: Path, names: Iterable[str], images: Sequence[str] | None = None) -> dict[str, str]:
    """The path below `root` of each name that has an image. Names of different files never get the same path.

    images: the paths to choose from, by default all below `root`. With them, the names are ids, which need not say
    in which folder an image is, even if some lie in the root.
    """
    names = list(dict.fromkeys(names))
    exact, are_ids = {}, images is not None
    if images is None:
        exact = {name: Path(name).as_posix() for name in names if os.path.isfile(root / name)}  # noqa: PTH113
        if len(exact) == len(names):
            return exact
        images = list_images(root, complete=False)
    spelt = {name: _tidy(name) for name in names if name not in exact}
    originals = [path for path in images if not is_derived(path)]
    ways: list[tuple[Sequence[str], Spellings, Spellings]] = [
        (images, _whole, _whole),
        (originals, _whole, _tails),  # the name leaves out folders
        (originals, _tails, _whole),  # the name has more folders
        (originals, _foreign_tails, _tails),  # the name is from another machine
        (originals, _if_renamed, _before_upload),
        (originals, _before_upload, _if_renamed),
    ]
    for paths, of_name, of_path in ways:
        if (found := _look_up(spelt, paths, of_name, of_path, root)) or exact:
            if are_ids and (rest := {name: tidy for name, tidy in spelt.items() if name not in found}):
                exact, found = found, _look_up(rest, originals, _whole, _tails, root)
                exact = _one_to_one(exact, {})
            return exact | _one_to_one(found, exact)
    return {}


def locate_all(root: Path, names: Sequence[str], listing: Path, images: Sequence[str] | None = None) -> dict[str, str]:
    """Like `locate`, but every name in the file `listing` must have an image."""
    found = locate(root, names, images)
    if missing := [name for name in names if name not in found]:
        raise UserError(
            f"{listing} lists pictures that are not in {root}: {some_of(missing)}.\n"
            "Mend the list, or say where the pictures are with --images."
        )
    return found


def pair_files(root: Path, images: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """The annotation file of each of the `images` below `root` that has one of `files`, by the file's own name.

    A file lies beside its image, or in a parallel folder: `labels/train/a.txt` goes with `images/train/a.jpg`.
    """
    plain_images = {_without_containers(path): path for path in images}
    plain_files = {_without_containers(file.rpartition(".")[0]): file for file in files}
    if len(plain_images) < len(images) or len(plain_files) < len(files):
        plain_images, plain_files = {path: path for path in images}, {file.rpartition(".")[0]: file for file in files}
    found = locate(root, plain_files, list(plain_images))
    return {plain_images[path]: plain_files[name] for name, path in found.items()}


def with_images(source: Source, entries: list[Entry]) -> Dataset:
    """The data set of entries whose paths are still names from the file. Images may be missing: `eval` needs none."""
    names = [entry.path for entry in entries]
    if odd := [name for name in names if re.search("^$|[\0\ud800-\udc7f\udd00-\udfff]", name) or len(name) > 4096]:
        raise UserError(f"{source.path} lists {odd[0]!r:.80}, which no file can be called.\nMend the name.")
    root = source.images or _usual_root(source.path, names)
    found, seen = locate(root, names), set()
    for entry in entries:
        entry.path = found.get(entry.path) or _plain_name(entry.path)
        if entry.path in seen:
            raise UserError(f"{source.path} lists the picture {entry.path} twice.\nKeep one entry for it.")
        seen.add(entry.path)
    missing = [name for name in names if name not in found]
    problem = (
        f"{len(missing)} of the {len(names)} pictures of {source.path} are not in {root}: {some_of(missing)}. "
        "Say where they are with --images."
    )
    return Dataset(source.given, root, entries, problems=[problem] if missing else [])


def _without_containers(path: str) -> str:
    if "/" not in path:
        return path
    *folders, name = path.split("/")
    return "/".join([*(folder for folder in folders if folder.casefold() not in CONTAINERS), name])


def _usual_root(path: Path, names: list[str]) -> Path:
    """Where COCO itself, CVAT, FiftyOne, Roboflow or Label Studio put the images: the place that has the most."""
    here, above, split = path.parent, path.absolute().parent.parent, path.stem.rpartition("_")[2]
    places = [here, here / split, here / "images" / split, here / "images", here / "data"]
    places += [above / split, above / "images" / split, above / "images", above]
    sample = names[:: len(names) // 20 + 1]
    return max(places, key=lambda place: sum(os.path.isfile(place / name) for name in sample))  # noqa: PTH113


def _look_up(
    spelt: dict[str, str], paths: Sequence[str], of_name: Spellings, of_path: Spellings, root: Path
) -> dict[str, str]:
    """A name's suffix may be left out, and its case may differ if no other file has the right one."""
    index = defaultdict(list)
    for path in paths:
        for spelling in of_path(unicodedata.normalize("NFC", path)):
            for key in {spelling.casefold(), bare(spelling).casefold()}:
                index[key].append((spelling, path))
    found, dropped = {}, {}
    for name, tidy in spelt.items():
        wanted = next((spelling for spelling in of_name(tidy) if spelling.casefold() in index), "")
        alike = index.get(wanted.casefold(), [])
        fits = [path for spelling, path in alike if wanted in (spelling, bare(spelling))] or [path for _, path in alike]
        if len(fits) > 1:
            raise UserError(
                f"{name} could be any of {some_of(fits)} in {root}.\n"
                "Name the picture by its whole relative path, or pass its folder to --images."
            )
        if fits:
            found[name], dropped[name] = fits[0], tidy.removesuffix(wanted)
    # Where `/data/cat/1.jpg` is `cat/1.jpg`, `/data/cat/2.jpg` cannot be `2.jpg`.
    prefixes = set(dropped.values())
    too_long = {start for start in prefixes if any(start[:end] in prefixes for end in _folder_ends(start))}
    return {name: path for name, path in found.items() if dropped[name] not in too_long}


def _folder_ends(path: str) -> list[int]:
    """The lengths of the path's beginnings that are folders above it."""
    return [match.end() for match in re.finditer("/", path[:4096]) if match.end() < len(path)]


def _one_to_one(found: dict[str, str], exact: dict[str, str]) -> dict[str, str]:
    """Drop the matches in which different names lead to one image. `a`, `a.jpg` and `./a.jpg` are one name."""
    claims = defaultdict(list)
    for name, path in (found | exact).items():
        claims[path].append(name)
    shared = {path for path, names in claims.items() if len(names) > 1 and len({bare(_tidy(n)) for n in names}) > 1}
    return {name: path for name, path in found.items() if path not in shared}


def _tidy(name: str) -> str:
    """A POSIX path in one Unicode form, from a path of any system or from a URL."""
    if match := re.fullmatch(LOCAL_FILE, name) or re.fullmatch(URL, name):
        name = "/" + unquote(match[1], errors="surrogateescape").lstrip("/")
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return str(PurePosixPath(name)) if "/" in name else name


def _plain_name(name: str) -> str:
    """What to call an image that is not there, so that it can still be matched by name."""
    if "/data/upload/" in name:
        return re.sub(UPLOAD_PREFIX, "", unquote(name.rpartition("/")[2]))
    return _tidy(name).lstrip("/") if re.fullmatch(LOCAL_FILE, name) or re.fullmatch(URL, name) else name


def _whole(path: str) -> list[str]:
    return [path]


def _tails(path: str) -> list[str]:
    """The path, and then the path without its first folder, its first two, and so on."""
    parts = path.split("/")[-64:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _foreign_tails(path: str) -> list[str]:
    return _tails(path) if re.match(r"/|\.\./|[A-Za-z]:/", path) else []


def _before_upload(path: str) -> list[str]:
    """The file name without Label Studio's prefixes, and with the characters that an upload keeps."""
    name = re.sub(UPLOAD_PREFIX, "", unquote(path.rpartition("/")[2]))
    return [re.sub(r"[^-\w.]", "", name.replace(" ", "_"))]


def _if_renamed(path: str) -> list[str]:
    name = path.rpartition("/")[2]
    return _before_upload(path) if re.match(UPLOAD_PREFIX, name) or unquote(name) != name else []
