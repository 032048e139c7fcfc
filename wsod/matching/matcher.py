"""The one matcher: by content digest wherever both sides have pixels, then by path."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsod.artifacts.records import Catalogue, Records
from wsod.datasets.copies import original_digest
from wsod.datasets.images import content_digest
from wsod.datasets.model import Dataset, Tags
from wsod.datasets.names import match_names
from wsod.errors import UnreadableImage, UserError, some_of
from wsod.runtime.threads import thread_map

FILES_A_TASK = 32


@dataclass(frozen=True)
class Listing:
    """One side of a match."""

    source: Path
    """For messages."""
    paths: Sequence[str]
    digests: Sequence[str]
    """Of each image's bytes. Empty where its pixels are not at hand."""
    kind: str | None = None
    """Of the artifact, if it is one."""

    @classmethod
    def of_records(cls, records: Records) -> Listing:
        """The rows of an artifact, and after them the images that it skipped."""
        return cls.of_catalogue(records.catalogue, records.path, records.header.kind)

    @classmethod
    def of_catalogue(cls, catalogue: Catalogue, source: Path, kind: str | None = None) -> Listing:
        skipped = catalogue.skipped
        return cls(source, [*catalogue.images, *skipped], [*catalogue.digests, *[""] * len(skipped)], kind)

    @classmethod
    def on_disk(cls, data: Dataset | Tags, originals: Container[str] | None = None) -> Listing:
        """Hash the images of a data set. One that an export encoded anew counts as its original among `originals`."""

        def digest_of(path: str) -> str:
            try:
                digest = content_digest(data.root / path)
            except UnreadableImage:
                return ""
            if originals is None or digest in originals:
                return digest
            original = original_digest(data.root / path)
            return original if original and original in originals else digest

        paths = data.paths
        tasks = (paths[start : start + FILES_A_TASK] for start in range(0, len(paths), FILES_A_TASK))
        done = thread_map(lambda task: [digest_of(path) for path in task], tasks)
        return cls(data.source, paths, [digest for digests in done for digest in digests])


def find_images(data: Dataset | Tags, among: Listing) -> list[int | None]:
    """For each image of a data set its index in `among`, or None. See `match_images`."""
    return match_images(Listing.on_disk(data, set(among.digests)), among)


def match_images(wanted: Listing, available: Listing) -> list[int | None]:
    """For each wanted image its index in `available`, or None. Linear in the number of images.

    The same bytes are the same image under any name. The rest are matched by `match_names`, and refused if a name
    stands for other pixels on the two sides. Two wanted images share an index only if they are byte copies, and
    `available` has too few copies for each to have its own.
    """
    found = _by_content(wanted, available)
    if not (rest := [index for index, place in enumerate(found) if place is None]):
        return found
    taken = set(found)
    free = [place for place in range(len(available.paths)) if place not in taken]
    named = match_names([wanted.paths[i] for i in rest], [available.paths[i] for i in free], available.source)
    changed = []
    for index, choice in zip(rest, named, strict=True):
        if choice is not None:
            found[index] = place = free[choice]
            if wanted.digests[index] and available.digests[place]:
                changed.append(available.paths[place])
    if changed:
        raise other_pixels(available.source, available.kind, wanted.source, changed)
    return found


def other_pixels(path: Path, kind: str | None, source: Path, images: Sequence[str]) -> UserError:
    """The error for `images` that have the same names in `path` and `source`, but other content."""
    if kind is None:
        return UserError(
            f"{source} has other pictures than {path} under the same names: {some_of(images)} differ.\n"
            "Pass data about the same pictures."
        )
    return UserError(
        f"{path} was made from other pictures than {source}: {some_of(images)} differ.\n"
        f"Pass the data that it was made from, or make the {kind} again, which redoes only those."
    )


def _by_content(wanted: Listing, available: Listing) -> list[int | None]:
    """Among copies, the one of the same path goes first."""
    places = {pair: place for place, pair in enumerate(zip(available.digests, available.paths, strict=True)) if pair[0]}
    found = [places.get(pair) for pair in zip(wanted.digests, wanted.paths, strict=True)]
    taken, free = set(found), defaultdict(list)
    for (digest, _), place in reversed(places.items()):
        if place not in taken:
            free[digest].append(place)
    any_copy = {digest: place for (digest, _), place in places.items()}
    for index, digest in enumerate(wanted.digests):
        if found[index] is None:
            found[index] = free[digest].pop() if free.get(digest) else any_copy.get(digest)
    return found
