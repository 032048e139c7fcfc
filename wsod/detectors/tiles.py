"""Detect on the overlapping tiles of a large image, and merge what they saw. NumPy only, for every kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wsod.artifacts.records import Record
from wsod.boxes import HIT_IOU, TILE_OVERLAP, as_boxes, intersection, iou
from wsod.datasets.images import LoadedImage
from wsod.detectors.selection import detection_record
from wsod.runtime.threads import thread_map
from wsod.settings import DetectSettings

EDGE_SHARE = 0.03
"""A box that comes within this share of a tile's side of its inner edge is taken to be cut there."""
PEER_SHARE = 0.7
"""A box completes a cut one only if it reaches this share of that one's score."""


def find_in_tiles(
    find: Callable[[LoadedImage], Record], image: LoadedImage, windows: np.ndarray, settings: DetectSettings
) -> Record:
    """The detections record of an image, from `find` on each of `windows` (n_tiles, 4) and on the whole.

    The image may be a reduced one; the windows are in the pixels of the original.
    """
    scale = np.tile(np.divide(image.image.size, image.size), 2)

    def find_in(window: np.ndarray | None) -> Record:
        if window is None:
            return find(image)
        pixels = image.image.crop(tuple(np.rint(window * scale).tolist()))
        return find(LoadedImage(pixels, tuple((window[2:] - window[:2]).tolist())))

    whole, *tiles = thread_map(find_in, [None, *windows])
    return merge_tiles(whole, tiles, windows, settings)


@dataclass(frozen=True)
class _Sightings:
    """Boxes in the whole image's pixels, best first."""

    boxes: np.ndarray
    scores: np.ndarray
    windows: np.ndarray
    """(n_boxes, 4): the window that each was seen in."""
    cut: np.ndarray
    """(n_boxes, 4): the sides at which the object may go on outside that window."""


def merge_tiles(whole: Record, tiles: Sequence[Record], windows: np.ndarray, settings: DetectSettings) -> Record:
    """One detections record from those of the whole image and of its tiles, each in its own pixels."""
    records, frame = [whole, *tiles], np.r_[0, 0, whole["sizes"]]
    views = np.repeat(np.arange(len(records)), [len(record["boxes"]) for record in records])
    boxes, scores, columns = (
        np.concatenate([record[name] for record in records]) for name in ("boxes", "scores", "box_classes")
    )
    seen_in = as_boxes([frame, *windows])[views]
    boxes = boxes + np.tile(seen_in[:, :2], 2)

    tile_sides = np.tile(windows[0, 2:] - windows[0, :2], 2)
    cut = (np.abs(boxes - seen_in) < EDGE_SHARE * tile_sides) & (seen_in != frame)
    # The neighbour sees all of a piece that lies in the overlap, and more of its object.
    depths = np.abs(boxes[:, [2, 3, 0, 1]] - seen_in)
    useless = (cut & (depths < (TILE_OVERLAP - EDGE_SHARE) * tile_sides)).any(axis=1)
    # The whole image is too coarse for what a tile can hold.
    useless |= (views == 0) & ((boxes[:, 2:] - boxes[:, :2]).max(axis=1) <= tile_sides.max())

    merged = []
    for column in np.unique(columns):
        rows = np.flatnonzero(columns == column)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        rows = rows[:1] if useless[rows].all() else rows[~useless[rows]]  # each class keeps a best box
        sightings = _Sightings(boxes[rows], scores[rows], seen_in[rows], cut[rows])
        merged += [
            (*box, score, column) for box, score in _objects(sightings, settings.nms, settings.most_boxes(len(tiles)))
        ]
    table = np.array(merged, np.float64).reshape(-1, 6)
    class_scores = np.max([record["class_scores"] for record in records], axis=0)
    return detection_record(whole["sizes"], as_boxes(table[:, :4]), table[:, 4], table[:, 5], class_scores)


def _objects(sightings: _Sightings, nms: float, limit: int) -> list[tuple[np.ndarray, float]]:
    """At most `limit` boxes with their scores, best first. This is NMS in which a cut box is first completed."""
    boxes, windows = sightings.boxes, sightings.windows
    free = np.ones(len(boxes), bool)
    kept, scores = np.empty((min(limit, len(boxes)), 4), np.float32), list[float]()
    for best in range(len(boxes)):
        if not free[best] or len(scores) == limit:
            continue
        box = _completed(sightings, best, free) if sightings.cut[best].any() else boxes[best]
        # What another window saw is compared with the part of the box that lies in that window.
        near = np.flatnonzero(free & (intersection(boxes, box) > 0))
        near = near[(windows[near] != windows[best]).any(axis=1)]
        free[near] = iou(boxes[near], _within(box, windows[near])) <= min(nms, HIT_IOU)
        free[best] = False
        if not (iou(kept[: len(scores)], box) > nms).any():
            kept[len(scores)] = box
            scores.append(sightings.scores[best])
    return list(zip(kept, scores, strict=False))


def _completed(sightings: _Sightings, best: int, free: np.ndarray) -> np.ndarray:
    """The box `best`, with each cut side moved out to where further windows saw the object end.

    Boxes from two windows show one object if they agree in the part that both windows cover. The other sides stay:
    a hull around all the pieces would swallow the neighbours in a crowd.
    """
    boxes, windows, box = sightings.boxes, sightings.windows, sightings.boxes[best].copy()
    peers = np.flatnonzero(free & (sightings.scores >= PEER_SHARE * sightings.scores[best]))
    for side, outward in enumerate((-1, -1, 1, 1)):
        piece = best
        while sightings.cut[piece, side]:
            further = peers[outward * (boxes[peers, side] - windows[piece, side]) > 0]
            further = further[intersection(boxes[further], boxes[piece]) > 0]
            overlaps = iou(_within(boxes[further], windows[piece]), _within(boxes[piece], windows[further]))
            if not (overlaps > HIT_IOU).any():
                break
            piece = further[overlaps > HIT_IOU][0]
        box[side] = boxes[piece, side]
    return box


def _within(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return np.clip(boxes, windows[..., [0, 1, 0, 1]], windows[..., [2, 3, 2, 3]])
