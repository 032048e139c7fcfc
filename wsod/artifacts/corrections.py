"""corrections.json: all that people said about a run's pictures. A change is on disk when its function returns."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock, Timeout

from wsod.artifacts.json_files import read_json, write_json
from wsod.datasets.corrections import Correction, Corrections, Judgement, Source
from wsod.datasets.model import Box, Instance
from wsod.errors import UserError

CORRECTIONS = "corrections.json"
VERSION = 1
LOCK_SECONDS = 60
KINDS = {str: "text", bool: "true or false", list: "a list", dict: "an object"}


def read_corrections(folder: Path) -> dict[str, Correction]:
    """Those of the run in `folder`, by picture digest. There are none if it has no such file."""
    remedy = "It was left as it is. Mend it in a text editor, or move it away to go on without these corrections."
    return read_json(folder / CORRECTIONS, VERSION, _parsed, remedy) or {}


@contextmanager
def updating(folder: Path) -> Iterator[dict[str, Correction]]:
    """Yield the corrections of the run in `folder` to be changed in place, while other writers wait."""
    path, lock = folder / CORRECTIONS, FileLock(folder / f".{CORRECTIONS}.lock", LOCK_SECONDS)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another process keeps {path} locked.\nStop it, and try again.") from error
    try:
        before = read_corrections(folder)
        yield (after := dict(before))
        if after != before:
            content = _stored(after)
            try:
                _parsed(content)
            except ValueError as error:
                raise UserError(f"{path} cannot take this: {error}.\nNothing was changed.") from error
            write_json(path.resolve(), VERSION, content, levels=4)
    finally:
        lock.release()


def save_boxes(folder: Path, digest: str, image: str, instances: tuple[Instance, ...]) -> Correction:
    """Keep `instances` as all the objects in the picture with this `digest`, whose path is `image`.

    Returns what was said of the picture before, for `restore_boxes`.
    """
    return _change(folder, digest, image, lambda old: replace(old, instances=instances, source="review"))


def restore_boxes(folder: Path, digest: str, before: Correction) -> None:
    """Withdraw a `save_boxes` that returned `before`. The picture's judgements stay."""
    _change(folder, digest, before.image, lambda old: replace(old, instances=before.instances, source=before.source))


def save_judgement(folder: Path, digest: str, image: str, judgement: Judgement) -> None:
    """Keep a yes or no to a box of the picture with this `digest`, in place of any earlier answer about that box."""
    _change(folder, digest, image, lambda old: replace(old, judgements=(*_others(old, judgement), judgement)))


def withdraw_judgement(folder: Path, digest: str, judgement: Judgement) -> None:
    """Forget the answer about the box of `judgement`, whether it was yes or no."""
    _change(folder, digest, "", lambda old: replace(old, judgements=_others(old, judgement)))


def _others(correction: Correction, judgement: Judgement) -> tuple[Judgement, ...]:
    about = judgement.name, tuple(judgement.box), judgement.model
    return tuple(other for other in correction.judgements if (other.name, other.box, other.model) != about)


def _change(folder: Path, digest: str, image: str, change: Callable[[Correction], Correction]) -> Correction:
    with updating(folder) as corrections:
        before = corrections.get(digest, Correction(image))
        corrections[digest] = change(before)
    return before


def _stored(corrections: Corrections) -> dict[str, Any]:
    images = {}
    for digest, correction in corrections.items():
        fields: dict[str, Any] = {}
        if correction.instances is not None:
            fields["source"] = correction.source
            fields["boxes"] = [
                _stored_box(instance) | {flag: True for flag in ("difficult", "crowd") if getattr(instance, flag)}
                for instance in correction.instances
            ]
        if correction.judgements:
            fields["judgements"] = [
                _stored_box(answer)
                | {"accepted": bool(answer.accepted), "sampled": bool(answer.sampled), "model": answer.model}
                for answer in correction.judgements
            ]
        if correction.imported:
            fields["imported"] = correction.imported
        if fields:
            images[digest] = {"image": correction.image, **fields}
    return {"images": images}


def _stored_box(boxed: Instance | Judgement) -> dict[str, Any]:
    return {"class": boxed.name, "box": [float(side) for side in boxed.box]}


def _parsed(content: dict[str, Any]) -> dict[str, Correction]:
    corrections = {}
    for digest, fields in _checked(content, {"images": dict}, {})["images"].items():
        try:
            corrections[digest] = _correction(fields)
        except ValueError as error:
            raise ValueError(f'in the entry "{digest}", {error}') from error
    return corrections


def _correction(fields: Any) -> Correction:
    _checked(fields, {"image": str}, {"source": str, "boxes": list, "judgements": list, "imported": str})
    if (source := fields.get("source", "review")) not in get_args(Source):
        raise ValueError(f'"source" must be one of {", ".join(get_args(Source))}')
    instances = tuple(map(_instance, fields["boxes"])) if "boxes" in fields else None
    judgements = tuple(map(_judgement, fields.get("judgements", ())))
    return Correction(fields["image"], instances, source, judgements, fields.get("imported", ""))


def _instance(fields: Any) -> Instance:
    _checked(fields, {"class": str, "box": list}, {"difficult": bool, "crowd": bool})
    return Instance(fields["class"], _box(fields["box"]), fields.get("difficult", False), fields.get("crowd", False))


def _judgement(fields: Any) -> Judgement:
    _checked(fields, {"class": str, "box": list, "accepted": bool}, {"sampled": bool, "model": str})
    sampled, model = fields.get("sampled", False), fields.get("model", "")
    return Judgement(fields["class"], _box(fields["box"]), fields["accepted"], sampled, model)


def _box(sides: list[Any]) -> Box:
    if len(sides) != 4 or not all(type(side) in (int, float) and abs(side) <= sys.float_info.max for side in sides):
        raise ValueError('a "box" must be four numbers')
    x0, y0, x1, y1 = map(float, sides)
    if x1 < x0 or y1 < y0:
        raise ValueError(f"the box {sides} is not in the order x0, y0, x1, y1")
    return x0, y0, x1, y1


def _checked(fields: Any, required: Mapping[str, type], optional: Mapping[str, type]) -> dict[str, Any]:
    """An unknown field is refused, as the next change would drop what a misspelt one holds."""
    if not isinstance(fields, dict):
        raise ValueError(f"there must be an object with the fields {', '.join(required)}")
    if missing := [name for name in required if name not in fields]:
        raise ValueError(f'"{missing[0]}" is missing')
    for name, value in fields.items():
        if not (kind := required.get(name) or optional.get(name)):
            raise ValueError(f'"{name}" is none of the fields {", ".join([*required, *optional])}')
        if not isinstance(value, kind):
            raise ValueError(f'"{name}" must be {KINDS[kind]}')
    return fields
