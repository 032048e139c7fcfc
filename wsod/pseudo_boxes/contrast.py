"""Contrast maps: how much more a cell is like one in a class's other images than like any in those without it.

A class map is linear, and is content with whatever tells the tags apart, such as the water around a ship. Water has
close neighbours in other images too, and the ship has not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import normalize

from wsod.boxes import rescale
from wsod.matching.training_set import TaggedImage
from wsod.networks.devices import fast_dtype
from wsod.pseudo_boxes.blobs import boxes_from_map
from wsod.pseudo_boxes.class_maps import spread_over, unit_range
from wsod.pseudo_boxes.projection import Projection
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

OF_ALL, OF_A_CLASS = 160, 20
"""Cells are kept of about this many images, and of more until each class has this many with it and without."""
MOST_PRESENT, MOST_ABSENT = 40, 200
"""A cell is compared with those of this many images that hold the class, and that do not."""
KEPT_CELLS = 128
CLOSEST_ABSENT = 5
IMAGES_AT_ONCE, CELLS_AT_ONCE = 8, 1280
LEVELS = {"low": 0.45, "high": 0.7}
"""Where the heights are cut into blobs."""
MOST_BLOBS, BLUR = 30, 0.5


@dataclass(frozen=True)
class ContrastMap:
    """Of one class in one image."""

    values: np.ndarray
    """(rows, columns): differences of cosines. They are 0 where there is nothing to compare with."""
    heights: np.ndarray
    """The same from 0 at the image's floor to 1 at its peak."""
    boxes: list[np.ndarray]
    """The blobs at each of LEVELS, in shares of the image."""

    @classmethod
    def of(cls, values: np.ndarray) -> ContrastMap:
        heights = unit_range(values).astype(np.float32).clip(min=-0.2)
        blobs = (boxes_from_map(heights - level)[:MOST_BLOBS] for level in LEVELS.values())
        return cls(values, heights, [rescale(boxes, values.shape[::-1], (1, 1)) for boxes in blobs])


def contrast_maps_of(images: Sequence[TaggedImage], remembered: int) -> Callable[[int], dict[int, ContrastMap]]:
    """The function from an image's index to the maps of the classes that it is tagged with."""
    projection, labels = (
        Projection.fit([image.finest for image in images], "cells"),
        np.array([image.labels for image in images]),
    )

    def cells_of(index: int) -> Tensor:
        return normalize(torch.from_numpy(projection(images[index].finest["cells"])), dim=1)

    indices = np.array(_compared_images(labels))
    kept = torch.stack(list(thread_map(lambda index: _unusual(cells_of(index)), indices)))
    kept = kept.to(fast_dtype(kept.device))

    def others(index: int, column: int, label: int, limit: int) -> np.ndarray:
        rows = np.flatnonzero((labels[indices, column] == label) & (indices != index))
        return rows[np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(int)]

    @lru_cache(remembered)
    def maps(index: int) -> dict[int, ContrastMap]:
        if not (columns := np.flatnonzero(labels[index] > 0).tolist()):
            return {}
        groups = [(others(index, k, 1, MOST_PRESENT), others(index, k, -1, MOST_ABSENT)) for k in columns]
        cells, grid = cells_of(index), images[index].finest["grids"].tolist()
        contrasts = torch.cat([_contrasts(some, kept, groups) for some in cells.split(CELLS_AT_ONCE)])
        smoothed = spread_over(cells, *grid)(contrasts).T.reshape(-1, *grid[::-1]).numpy()
        return {k: ContrastMap.of(gaussian_filter(values, BLUR)) for k, values in zip(columns, smoothed, strict=True)}

    return maps


def _compared_images(labels: np.ndarray) -> list[int]:
    chosen = set(sampled(range(len(labels)), OF_ALL))
    for rows in (np.flatnonzero(column == label).tolist() for column in labels.T for label in (1, -1)):
        unused = [row for row in rows if row not in chosen]
        if unused and (missing := OF_A_CLASS - len(rows) + len(unused)) > 0:
            chosen.update(sampled(unused, missing))
    return sorted(chosen)


def _unusual(cells: Tensor) -> Tensor:
    """KEPT_CELLS of an image's cells, drawn so that a small object counts about as much as a wide background."""
    crowding = (8 * (cells @ cells[:: max(1, len(cells) // KEPT_CELLS)].T - 1)).exp().sum(dim=1).numpy() + 0.3
    return cells[np.resize(np.argsort(np.random.default_rng(0).exponential(crowding)), KEPT_CELLS)]


def _contrasts(cells: Tensor, kept: Tensor, groups: Sequence[tuple[np.ndarray, np.ndarray]]) -> Tensor:
    """Returns (n_cells, n_groups). A group names rows of `kept` (n_images, KEPT_CELLS, width) with a class and without.

    An image is as close as its closest cell. The closer half of those with the class count, and a few without it.
    """
    usable = {number: group for number, group in enumerate(groups) if all(map(len, group))}
    needed = torch.tensor(
        sorted({row for group in usable.values() for rows in group for row in rows}), dtype=torch.long
    )
    closest, queries = torch.empty(len(kept), len(cells)), cells.to(kept.dtype).T
    for rows in needed.split(IMAGES_AT_ONCE) if usable else ():
        closest[rows] = (kept[rows].flatten(0, 1) @ queries).unflatten(0, (-1, KEPT_CELLS)).amax(dim=1).float()

    def mean_of_closest(rows: np.ndarray, count: int) -> np.ndarray:
        return np.sort(closest.numpy()[rows].T)[:, -max(min(count, len(rows) // 2), 1) :].mean(axis=1)

    contrasts = np.zeros((len(cells), len(groups)), np.float32)
    for number, (present, absent) in usable.items():
        contrasts[:, number] = mean_of_closest(present, MOST_PRESENT) - mean_of_closest(absent, CLOSEST_ABSENT)
    return torch.from_numpy(contrasts)
