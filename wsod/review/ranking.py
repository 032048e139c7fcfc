"""Rank the images whose correction would teach the model most."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from wsod.artifacts.detections import argmax_boxes, confident_detections, stored_detections
from wsod.artifacts.records import Records, read_records
from wsod.boxes import rescale

POOL = 300
"""The most images of a class that are compared with each other at once."""
ENOUGH_OBJECTS = 6
"""More objects of the class than this teach no more."""
CROWD = 15
"""An image with more boxes than this takes a person too long."""
DOUBT_WEIGHT = 0.5
SHAPE_WEIGHT = 0.25
"""How far apart two looks are for each unit of log width or height. Features have length 1."""


class Pick(NamedTuple):
    row: int
    column: int
    """The class that the image was chosen for."""


def rank_images(guesses: Records, labels: np.ndarray | None = None, boxed: Collection[int] = ()) -> Iterator[Pick]:
    """Yield the images most worth correcting, best first, with the classes taking turns. Take as many as you need.

    A class prefers images that are typical of it and unlike those chosen before, with several of its objects, unsure
    guesses and no crowd. Looks are compared by the `features.h5` beside the guesses, or else by box shape alone.
    Copies of an image come once, and an image that holds no class never comes.

    guesses: a detections file.
    labels: (n_images, n_classes) tags by row; 1 present, −1 absent, 0 unknown. Without them the boxes decide.
    boxed: the rows that have people's boxes already. They do not come, and images that look like them come later.
    """
    ranking = ImageRanking(guesses, labels, boxed)
    queues = {column: ranking.of_class(column) for column in range(len(guesses.header.classes))}
    while queues:
        for column in list(queues):
            if (row := next(queues[column], None)) is None:
                del queues[column]
            else:
                yield Pick(row, column)


class ImageRanking:
    """The queues behind `rank_images`, which has the parameters. An image that one class takes is gone for all."""

    def __init__(self, guesses: Records, labels: np.ndarray | None, boxed: Collection[int]) -> None:
        self.guesses, self.digests = guesses, guesses.catalogue.digests
        self.taken = {self.digests[row] for row in boxed}
        shape = len(guesses), len(guesses.header.classes)
        confident, stored = confident_detections(guesses, labels=labels), stored_detections(guesses)
        self.counts = np.zeros(shape, np.int32)
        np.add.at(self.counts, (confident.box_images, confident.box_classes), 1)
        self.holds = self.counts > 0 if labels is None else (self.counts > 0) | (labels > 0)

        best = stored.where(argmax_boxes(stored))
        self.best = [best.where(best.box_classes == column) for column in range(shape[1])]
        path = guesses.path.with_name("features.h5")
        self.features = read_records(path, "features") if path.is_file() else None
        has_maps = self.features is not None and "cells" in self.features.arrays
        stored_digests = self.features.catalogue.digests if self.features and has_maps else []
        self.feature_rows = {digest: row for row, digest in enumerate(stored_digests)}

    def of_class(self, column: int) -> Iterator[int]:
        """The rows of one class, best first. A large class is dealt into even pools, which come one after another."""
        rows = np.flatnonzero(self.holds[:, column])
        rows = np.sort(rows[np.unique([self.digests[row] for row in rows], return_index=True)[1]])
        n_pools = -(-len(rows) // POOL)
        for start in range(n_pools):
            yield from self._cover(rows[start::n_pools], column)

    def _cover(self, rows: np.ndarray, column: int) -> Iterator[int]:
        """Greedy facility location: next comes the image that stands for most of those not yet stood for."""
        boxes, scores = self._best_boxes(rows, column)
        likeness, worth = _likeness(self._looks(rows, boxes)), self._worth(rows, column, scores)
        while not (taken := np.array([self.digests[row] in self.taken for row in rows])).all():
            covered = np.where(taken, 1, likeness[taken].max(axis=0, initial=0))
            gains = np.maximum(likeness - covered, 0).mean(axis=1) + 1e-4
            row = int(rows[np.where(taken, -1, gains * worth).argmax()])
            self.taken.add(self.digests[row])
            yield row

    def _best_boxes(self, rows: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Each image's best box (n_rows, 4) and its score. With no box, it is the whole image at score 0."""
        boxes = np.c_[np.zeros((len(rows), 2)), self.guesses.arrays["sizes"][rows]]
        best, scores = self.best[column], np.zeros(len(rows))
        _, here, there = np.intersect1d(rows, best.box_images, return_indices=True)
        boxes[here], scores[here] = best.boxes[there], best.scores[there]
        return boxes, scores

    def _worth(self, rows: np.ndarray, column: int, scores: np.ndarray) -> np.ndarray:
        objects = np.sqrt(np.clip(self.counts[rows, column], 1, ENOUGH_OBJECTS))
        doubt = 1 + DOUBT_WEIGHT * (scores[:, None] < scores).mean(axis=1)
        return objects * doubt / np.maximum(self.counts[rows].sum(axis=1) / CROWD, 1) ** 2

    def _looks(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """(n_rows, n_dimensions): the shape of each box, and the mean of the feature map under it."""
        sizes = self.guesses.arrays["sizes"][rows]
        shapes = SHAPE_WEIGHT * np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 1) / sizes.max(axis=1, keepdims=True))
        places = [self.feature_rows.get(self.digests[row], -1) for row in rows]
        if self.features is None or -1 in places:
            return shapes
        return np.c_[shapes, [_mean_cell(self.features, *item) for item in zip(places, boxes, strict=True)]]


def _mean_cell(features: Records, row: int, box: np.ndarray) -> np.ndarray:
    """The mean of the cells that a box touches, at length 1."""
    n_columns, n_rows = grid = features.field("grids", row)
    corners = rescale(box, features.field("sizes", row), grid)
    x0, y0 = np.minimum(corners[:2].astype(int), grid - 1)
    x1, y1 = np.maximum(np.ceil(corners[2:]).astype(int), [x0 + 1, y0 + 1])
    mean = features.field("cells", row).reshape(n_rows, n_columns, -1)[y0:y1, x0:x1].mean((0, 1), dtype=np.float32)
    return mean / max(float(np.linalg.norm(mean)), 1e-12)


def _likeness(looks: np.ndarray) -> np.ndarray:
    """(n, n) from 0 to 1. It is 0 on the diagonal, so that an outlier gains nothing by standing for itself."""
    squares = (looks**2).sum(axis=1)
    distances = np.maximum(squares[:, None] + squares - 2 * looks @ looks.T, 0)
    likeness = np.exp(-2 * distances / max(float(distances.mean()), 1e-9))
    np.fill_diagonal(likeness, 0)
    return likeness
