"""What each cell should predict, and batches of feature maps with those targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsod.boxes import area, as_boxes, mirror
from wsod.refinement.labelling import PseudoLabels
from wsod.tensors import as_tensor

BATCH_SIZE = 8
CENTRE_SHARE = 0.6
"""The cells in this central share of a box's width and height learn to predict it."""
CHANNEL_DROPOUT = 0.15


@dataclass(frozen=True)
class Example:
    views: list[np.ndarray]
    """The feature map (rows, columns, n_features), and that of the mirror image if there is one."""
    labels: np.ndarray
    """(n_classes,)"""
    pseudo: PseudoLabels


class Batch(NamedTuple):
    cells: Tensor
    """(n_images, rows, columns, n_features)"""
    boxes: Tensor
    """(n_images, n_cells, 4), in shares of the picture."""
    weights: Tensor
    """(n_images, n_cells): how much each cell's box counts; 0 where it has none."""
    labels: Tensor
    """(n_images, n_cells, n_classes): 1 for the class of the cell's box, −1 for an absent class, 0 if in doubt."""
    gains: Tensor
    """(n_images, n_features): 0 for the channels that are dropped."""


def batches(examples: Sequence[Example], random: np.random.Generator) -> Iterator[Batch]:
    """One epoch: each example once, in a random view, batched with others of about its shape."""
    shapes = np.array([example.views[0].shape[:2] for example in examples])
    order = np.lexsort((random.random(len(examples)), shapes[:, 0] / shapes[:, 1]))
    groups = np.array_split(order, -(-len(order) // BATCH_SIZE))
    for group in random.permutation(len(groups)):
        rows, columns = shapes[groups[group]].max(axis=0)
        members = [examples[index] for index in groups[group]]
        fitted = [_fit(example, int(random.integers(len(example.views))), rows, columns) for example in members]
        cells, boxes, weights, labels = (torch.stack([*map(as_tensor, arrays)]) for arrays in zip(*fitted, strict=True))
        kept = torch.from_numpy(random.random((len(cells), cells.shape[-1])) > CHANNEL_DROPOUT)
        yield Batch(cells, boxes, weights, labels, kept / (1 - CHANNEL_DROPOUT))


def _fit(example: Example, view: int, rows: int, columns: int) -> tuple[np.ndarray, ...]:
    """One image of a batch, stretched to the batch's grid by repeating rows and columns."""
    cells, pseudo = example.views[view], example.pseudo
    own_rows, own_columns = cells.shape[:2]
    ys = ((np.arange(rows) + 0.5) * own_rows / rows).astype(int)[:, None]
    xs = ((np.arange(columns) + 0.5) * own_columns / columns).astype(int)
    if (own_rows, own_columns) != (rows, columns):
        cells = cells[ys, xs]
    boxes = (mirror(pseudo.boxes, own_columns) if view else pseudo.boxes) / as_boxes([own_columns, own_rows] * 2)
    regions = {column: (region[:, ::-1] if view else region)[ys, xs] for column, region in pseudo.regions.items()}
    return cells, *assign(PseudoLabels(boxes, pseudo.classes, regions), example.labels, rows, columns)


def assign(
    pseudo: PseudoLabels, tags: np.ndarray, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's box, weight and labels, as in `Batch`. `pseudo.boxes` are in shares of the picture.

    A cell near the centres of several boxes takes the smallest. A box's n cells weigh n^-½ each.
    """
    boxes, n_cells = pseudo.boxes, rows * columns
    labels = np.tile(-np.abs(tags), (n_cells, 1))
    if not len(boxes):
        return np.tile(as_boxes([0, 0, 1, 1]), (n_cells, 1)), np.zeros(n_cells, np.float32), labels
    middles, halves = (
        (boxes[:, 2:] + boxes[:, :2]) * [columns, rows] / 2,
        (boxes[:, 2:] - boxes[:, :2]) * [columns, rows] / 2,
    )

    def within(reach: np.ndarray) -> np.ndarray:
        across, down = (
            np.abs(np.arange(n)[:, None] + 0.5 - middles[:, k]) <= reach[:, k] for k, n in enumerate((columns, rows))
        )
        return (down[:, None] & across).reshape(n_cells, -1)

    inside, central = within(halves), within(np.maximum(CENTRE_SHARE * halves, 0.5))
    for column, region in pseudo.regions.items():
        # The map claims these cells but no box does: perhaps an object that was missed.
        labels[region.ravel() & ~inside[:, pseudo.classes == column].any(axis=1), column] = 0
    owners, positive = np.where(central, area(boxes), np.inf).argmin(axis=1), central.any(axis=1)
    labels[positive, pseudo.classes[owners[positive]]] = 1
    counts = np.maximum(np.bincount(owners[positive], minlength=len(boxes)), 1)
    return boxes[owners], (positive * counts[owners] ** -0.5).astype(np.float32), labels
