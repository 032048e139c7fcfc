"""The order in which the head sees the pictures, and batches of feature maps with their targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsod.artifacts.records import RecordView
from wsod.head.targets import Targets, assign
from wsod.networks.devices import as_tensor

BATCH_SIZE = 8
CHANNEL_DROPOUT = 0.15
TRUE_SHARE = 0.3
"""Pictures with true boxes are repeated until they make up this share of an epoch, or MAX_REPEATS times."""
MAX_REPEATS = 8


@dataclass(frozen=True)
class TrainingImage:
    images: list[RecordView]
    """The picture's features at each scale."""
    labels: np.ndarray
    """(n_classes,)"""
    targets: Targets
    true: bool = False
    """Whether the boxes were drawn, not guessed."""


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


def epoch_rows(examples: Sequence[TrainingImage]) -> np.ndarray:
    """The examples of one epoch."""
    true = np.array([example.true for example in examples])
    repeats = round(TRUE_SHARE / (1 - TRUE_SHARE) * (~true).sum() / max(true.sum(), 1))
    return np.repeat(np.arange(len(examples)), np.where(true, np.clip(repeats, 1, MAX_REPEATS), 1))


def draws(examples: Sequence[TrainingImage], seed: int) -> Iterator[Draw]:
    """Epoch after epoch, each picture with others of about its shape."""
    random, rows = np.random.default_rng(seed), epoch_rows(examples)
    aspects = np.array([np.divide(*example.images[0]["grids"]) for example in examples])[rows]
    while True:
        groups = np.array_split(rows[np.lexsort((random.random(len(rows)), aspects))], -(-len(rows) // BATCH_SIZE))
        for group in random.permutation(len(groups)):
            yield Draw([examples[row] for row in groups[group]], int(random.integers(2**63)))


def build(draw: Draw) -> Batch:
    """At one random scale, and each picture mirrored or not at random."""
    random = np.random.default_rng(draw.seed)
    scale = random.integers(len(draw.members[0].images))
    columns, rows = np.max([example.images[scale]["grids"] for example in draw.members], axis=0)
    fitted = []
    for example in draw.members:
        image = example.images[scale]
        mirrored = "mirror_cells" in image and random.random() < 0.5
        cells = _stretched(image["mirror_cells" if mirrored else "cells"], image["grids"], rows, columns)
        targets = example.targets.mirrored() if mirrored else example.targets
        fitted.append((cells, *assign(targets, example.labels, rows, columns)))
    maps, boxes, weights, labels = (as_tensor(np.stack(arrays)) for arrays in zip(*fitted, strict=True))
    kept = torch.from_numpy(random.random((len(maps), maps.shape[-1])) > CHANNEL_DROPOUT)
    return Batch(maps, boxes, weights, labels, kept / (1 - CHANNEL_DROPOUT))


def _stretched(cells: np.ndarray, grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A stored map on a larger grid, with some rows and columns repeated."""
    cells = cells.reshape(*grid[::-1], -1)
    for axis, side in enumerate((rows, columns)):
        if cells.shape[axis] != side:
            cells = cells.take(((np.arange(side) + 0.5) * cells.shape[axis] / side).astype(int), axis)
    return cells
