"""The order in which the head sees the pictures, and batches of feature maps with their targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsod.artifacts.records import RecordView
from wsod.boxes import area, clip
from wsod.head.inputs import head_input
from wsod.head.targets import Targets, assign
from wsod.networks.devices import as_tensor

BATCH_SIZE = 8
CHANNEL_DROPOUT = 0.15
TRUE_SHARE = 0.3
"""Pictures with true boxes are repeated until they make up this share of an epoch, or MAX_REPEATS times."""
MAX_REPEATS = 8
MAX_CELLS = 600
"""Larger maps are cropped to about this, unless their objects need more room."""
ROOM = 1.5
"""A crop's side is at least this many times that of the batch's largest box."""
ON_OBJECT = 0.7
"""The share of crops that are made to hold an object."""
MIN_VISIBLE = 0.6
"""A box of which a crop leaves less is neither learned nor taken for background."""
OTHER_SCALES = 0.6
"""The share of batches whose scale is drawn at random. The others are at the scale of detection."""


@dataclass(frozen=True)
class TrainingImage:
    features: list[RecordView]
    """The picture's features at each scale."""
    labels: np.ndarray
    """(n_classes,)"""
    targets: Targets
    true: bool = False
    """Whether the boxes were drawn, not guessed."""
    details: bool = False
    """Whether the head reads the records' details."""

    @property
    def whole(self) -> Tensor:
        """The head's input at the first scale: (1, rows, columns, n_features)."""
        return head_input(self.features[0], self.details)[None]

    @property
    def sides(self) -> np.ndarray:
        """Of each box: the root of its area, in cells of the first scale."""
        return np.sqrt(area(self.targets.boxes) * self.features[0]["grids"].prod())


class Batch(NamedTuple):
    cells: Tensor
    """(n_images, rows, columns, n_features)"""
    boxes: Tensor
    weights: Tensor
    labels: Tensor
    """These three as `assign` gives them, for each image."""
    gains: Tensor
    """(n_images, n_features): 0 for the channels that are dropped."""


class Draw(NamedTuple):
    """What a batch is made of. Drawing is cheap, so a resumed run skips to its step."""

    members: list[TrainingImage]
    seed: int


def epoch_rows(images: Sequence[TrainingImage]) -> np.ndarray:
    """The images of one epoch."""
    true = np.array([image.true for image in images])
    repeats = round(TRUE_SHARE / (1 - TRUE_SHARE) * (~true).sum() / max(true.sum(), 1))
    return np.repeat(np.arange(len(images)), np.where(true, np.clip(repeats, 1, MAX_REPEATS), 1))


def draws(images: Sequence[TrainingImage], seed: int) -> Iterator[Draw]:
    """Epoch after epoch, each image with others of about its shape."""
    random, rows = np.random.default_rng(seed), epoch_rows(images)
    aspects = np.array([np.divide(*image.features[0]["grids"]) for image in images])[rows]
    while True:
        groups = np.array_split(rows[np.lexsort((random.random(len(rows)), aspects))], -(-len(rows) // BATCH_SIZE))
        for group in random.permutation(len(groups)):
            yield Draw([images[row] for row in groups[group]], int(random.integers(2**63)))


def build(draw: Draw, split: int = 1) -> Batch:
    """At one scale, with each image mirrored and cropped at random. Each cell has `split` × `split` anchors."""
    random = np.random.default_rng(draw.seed)
    scale = random.integers(len(draw.members[0].features)) if random.random() < OTHER_SCALES else 0
    grids = np.array([image.features[scale]["grids"] for image in draw.members])
    targets = [image.targets.scaled(grid) for image, grid in zip(draw.members, grids, strict=True)]
    boxes, whole = np.concatenate([given.boxes for given in targets]), grids.max(axis=0)
    room = np.maximum(
        whole * (MAX_CELLS / whole.prod()) ** 0.5, ROOM * (boxes[:, 2:] - boxes[:, :2]).max(axis=0, initial=0)
    )
    columns, rows = grid = np.minimum(whole, room).round().clip(min=1).astype(int)
    inputs, fitted = [], []
    for image, given, stored in zip(draw.members, targets, grids, strict=True):
        record = image.features[scale]
        mirrored = "mirror_cells" in record and random.random() < 0.5
        places, given = _cropped(stored, given.mirrored(stored[0]) if mirrored else given, grid, random)
        inputs.append(head_input(record, image.details, places, mirrored))
        fitted.append(assign(given, image.labels, split * rows, split * columns))
    maps = torch.stack(inputs)
    true_boxes, weights, labels = (as_tensor(np.stack(arrays)) for arrays in zip(*fitted, strict=True))
    kept = torch.from_numpy(random.random((len(maps), maps.shape[-1])) > CHANNEL_DROPOUT)
    return Batch(maps, true_boxes, weights, labels, kept / (1 - CHANNEL_DROPOUT))


def _cropped(
    stored: np.ndarray, targets: Targets, grid: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, Targets]:
    """The indices of a window's cells, and the boxes in shares of it. A map smaller than the window is stretched.

    `stored` and `grid` are the columns and rows of the map and of the window. `targets` are in the map's cells.
    """
    learned = targets.boxes[~targets.difficult]
    sides = np.minimum(grid, stored)
    low, high = np.zeros(2), stored - sides
    if len(learned) and random.random() < ON_OBJECT:
        box = random.choice(learned)
        low, high = np.sort([box[2:] - sides, box[:2]], axis=0)
    start = random.uniform(low, high).round().clip(0, stored - sides).astype(int)
    xs, ys = (
        first + ((np.arange(n) + 0.5) * side / n).astype(int) for first, side, n in zip(start, sides, grid, strict=True)
    )
    boxes = clip(targets.boxes - np.tile(start, 2), sides)
    visible = Targets(boxes, targets.classes, targets.difficult | (area(boxes) < MIN_VISIBLE * area(targets.boxes)))
    return ys[:, None] * stored[0] + xs, visible.where(area(boxes) > 0).scaled(1 / sides)
