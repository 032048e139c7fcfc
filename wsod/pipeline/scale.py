"""Choose the size of the head's input, and its tiles, from how large the objects are."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.files import digest, replacing
from wsod.artifacts.records import Records, read_records
from wsod.boxes import area, as_boxes
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import class_key
from wsod.runtime.progress import log
from wsod.settings import FeatureSettings, RunSettings

SCALE = "scale.json"
CELL = 14
"""Input pixels. The rules below are set for the default backbone's cells."""
SMALL_SHARE = 0.25
"""The choice serves the objects at this quantile of size, with each class counting alike."""
GUESSED_SHARE = 0.7
"""Guesses miss the smallest objects and join neighbours, so the true size is taken to be this share of theirs."""
ENOUGH_CELLS = 2.5
TOO_FEW_CELLS = 1.0
"""Objects that stay below this at the largest size get tiles."""
MOST_CELLS, LARGEST_SIZE = 2400, 784
"""In one pass. Beyond this, attention costs more than tiles do."""
MOST_ENLARGEMENT = 1.7
SIZE_STEP, TILE_STEP = 56, 64


@dataclass(frozen=True)
class ObjectSizes:
    boxes: np.ndarray
    """(n, 4), in pixels."""
    classes: np.ndarray
    sizes: np.ndarray
    """(n, 2): the width and height of each box's image."""
    guessed: bool


@dataclass(frozen=True)
class Scale:
    size: int
    tile: int
    reason: str
    key: str = ""
    """Stands for what the choice was made from."""

    def of(self, features: FeatureSettings) -> FeatureSettings:
        return replace(features, size=self.size, tile=self.tile)


def choose_scale(objects: ObjectSizes, base: FeatureSettings, may_enlarge: bool, may_tile: bool) -> Scale:
    """`base` is what the run uses unless the objects are too small for it."""
    if base.tile or not (may_enlarge or may_tile):
        return Scale(base.size, base.tile, "as it was set")
    if not len(objects.boxes):
        return Scale(base.size, 0, "as there are no boxes to go by")
    _, classes, counts = np.unique(objects.classes, return_inverse=True, return_counts=True)
    sides, long_sides = np.sqrt(area(objects.boxes)), objects.sizes.max(axis=1)
    share = np.quantile(sides / long_sides, SMALL_SHARE, weights=1 / counts[classes], method="inverted_cdf")
    source = "the first guesses" if objects.guessed else "your boxes"
    found = f"as the smaller objects, by {source}, span {share:.0%} of a picture's long side"
    share *= GUESSED_SHARE if objects.guessed else 1
    if share * base.size >= ENOUGH_CELLS * CELL:
        return Scale(base.size, 0, found)
    long_side, filled = np.median(long_sides), np.median(objects.sizes.min(axis=1) / long_sides)
    largest = min(CELL * (MOST_CELLS / filled) ** 0.5, MOST_ENLARGEMENT * long_side, LARGEST_SIZE)
    size = max(base.size, int(largest // SIZE_STEP * SIZE_STEP)) if may_enlarge else base.size
    # A tile gives them enough cells, unless that would only enlarge its pixels.
    tile = max(share * long_side * base.size / (ENOUGH_CELLS * CELL), base.size / MOST_ENLARGEMENT)
    if may_tile and share * size < TOO_FEW_CELLS * CELL and base.size / tile > 1.5 * size / long_side:
        return Scale(base.size, max(1, round(tile / TILE_STEP)) * TILE_STEP, found)
    return Scale(size, 0, found)


def has_own_boxes(corrections: Corrections) -> bool:
    """Whether any came from a file of the user's own. Corrected guesses do not count: they must cost no new pass."""
    return any(said.instances and said.source == "boxes" for said in corrections.values())


def read_scale(folder: Path) -> Scale | None:
    """The choice that is stored in a run's folder, if any."""
    try:
        stored = json.loads((folder / SCALE).read_bytes())
        return Scale(int(stored["size"]), int(stored["tile"]), str(stored["reason"]), str(stored["key"]))
    except OSError, ValueError, KeyError, TypeError:
        return None


@dataclass(frozen=True)
class FirstGuess:
    basis: Sequence[object]
    """The classes and the kinds of candidates."""
    make: Callable[[], Records]


def settle_scale(
    folder: Path, proposals: Path, settings: RunSettings, corrections: Corrections, guess: FirstGuess | None
) -> Scale:
    """Choose by a first `guess` at the boxes, or without one by people's boxes.

    The choice stands until the images, the classes, the user's own boxes or the options change.
    """
    records = read_records(proposals, "proposals")
    base, free = settings.detected_features, (settings.choose_size, settings.choose_tile)
    own = sorted(
        (key, said.instances) for key, said in corrections.items() if said.instances and said.source == "boxes"
    )
    key = digest(sorted(records.catalogue.digests), guess.basis if guess else own, base.size, base.tile, free)
    if (scale := read_scale(folder)) is None or scale.key != key:
        objects = _guessed_sizes(guess.make()) if guess else _drawn_sizes(records, corrections)
        scale = replace(choose_scale(objects, base, *free), key=key)
        with replacing(folder / SCALE) as temporary:
            temporary.write_text(json.dumps(asdict(scale), indent=2), encoding="utf-8")
    tiles = f" in tiles of {scale.tile} px, each" if scale.tile else ""
    log.info("The detector looks at pictures%s at %d px, %s.", tiles, scale.size, scale.reason)
    return scale


def _guessed_sizes(guesses: Records) -> ObjectSizes:
    found = confident_detections(guesses)
    return ObjectSizes(found.boxes, found.box_classes, guesses.arrays["sizes"][found.box_images], guessed=True)


def _drawn_sizes(records: Records, corrections: Corrections) -> ObjectSizes:
    drawn = [
        (instance, row)
        for row, key in enumerate(records.catalogue.digests)
        if key in corrections
        for instance in corrections[key].instances or ()
        if not instance.difficult
    ]
    boxes, names = (
        as_boxes([instance.box for instance, _ in drawn]),
        [class_key(instance.name) for instance, _ in drawn],
    )
    return ObjectSizes(boxes, np.array(names), records.arrays["sizes"][[row for _, row in drawn]], guessed=False)
