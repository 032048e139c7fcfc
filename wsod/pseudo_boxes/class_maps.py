"""Class maps: where in a picture each of its classes is, by the latent SVM over cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from wsod.artifacts.records import RecordView
from wsod.linear.regions import DenseRegions
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import LinearScorer
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

AFFINITY_SHARPNESS = 10
FLOOR_QUANTILE = 0.05
LEVELS = np.arange(0.2, 0.58, 0.025, dtype=np.float32)
CUT_SLACK = 1.35
"""Cuts this close to the best count as equal. The lower levels among them take in context, such as a boat's water."""
MAX_LEVEL = 0.75
SAMPLED_IMAGES = 100
"""Of each class, with and without it, to calibrate on."""
BLOCK_SIDE = 48

Spread = Callable[[Tensor], Tensor]
"""Averages values (n_cells, n) over the cells that are like each cell."""


@dataclass(frozen=True)
class Calibration:
    """Where each class's map turns from background to object. Both are (n_classes,)."""

    levels: np.ndarray
    """On the scale of 0 at a picture's floor and 1 at its peak."""
    false_peaks: np.ndarray
    """The median peak score of pictures without the class. No object scores less."""


@dataclass(frozen=True)
class ClassMap:
    heights: np.ndarray
    """(rows, columns): 0 at the picture's floor and 1 at its peak."""
    level: float

    @property
    def evidence(self) -> np.ndarray:
        """Positive on the class's cells."""
        return self.heights - self.level


@dataclass(frozen=True)
class ClassMapper:
    scaling: Scaling
    scorer: LinearScorer

    @classmethod
    def of(cls, groups: Mapping[str, Mapping[str, np.ndarray]]) -> ClassMapper:
        """From the arrays of a stored model."""
        return cls(Scaling(**groups["scaling"]), LinearScorer(**groups["cells"]))

    def scores(self, image: RecordView) -> np.ndarray:
        """Each cell's class scores, averaged over similar cells and the mirror image. (n_classes, rows, columns)."""
        columns, rows = image["grids"]
        scores = self._smoothed(image["cells"], image["grids"])[0].reshape(-1, rows, columns)
        if "mirror_cells" in image:
            mirrored = self._smoothed(image["mirror_cells"], image["grids"])[0]
            scores = (scores + mirrored.reshape(scores.shape)[..., ::-1]) / 2
        return scores

    def calibrate(self, images: Sequence[RecordView], labels: np.ndarray) -> Calibration:
        """Give each class the highest level at which its region parts cleanly from the rest of a picture.

        The measure is the normalised cut in the graph of cell affinities, so it takes no boxes.
        """

        def measure(index: int) -> tuple[np.ndarray, np.ndarray]:
            scores, spread = self._smoothed(images[index]["cells"], images[index]["grids"])
            cuts = np.zeros((len(scores), len(LEVELS)))
            for column in np.flatnonzero(labels[index] > 0):
                cuts[column] = _normalised_cuts(spread, unit_range(scores[column]))
            return cuts, scores.max(axis=1)

        chosen = [np.flatnonzero(column == label) for column in labels.T for label in (1, -1) if label in column]
        sample = np.unique(np.concatenate([sampled(rows.tolist(), SAMPLED_IMAGES) for rows in chosen]))
        cuts, peaks = map(np.array, zip(*thread_map(measure, sample), strict=True))
        false_peaks = np.ma.median(np.ma.masked_where(labels[sample] >= 0, peaks), axis=0).filled(-np.inf)
        cuts = cuts.sum(axis=0)
        clean = cuts <= CUT_SLACK * cuts.min(axis=1, keepdims=True)
        return Calibration((clean * LEVELS).max(axis=1), false_peaks)

    def maps(self, image: RecordView, classes: np.ndarray, calibration: Calibration) -> dict[int, ClassMap]:
        """The map of each of `classes`. Every one has a positive peak of evidence."""
        maps = {}
        for column, scores in zip(classes.tolist(), self.scores(image)[classes] if len(classes) else (), strict=True):
            false_peak = unit_range(scores, calibration.false_peaks[column])
            level = min(max(calibration.levels[column], false_peak), MAX_LEVEL)
            maps[column] = ClassMap(unit_range(scores).astype(np.float32), float(level))
        return maps

    def _smoothed(self, stored: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, Spread]:
        """Returns scores (n_classes, n_cells), and the averaging over similar cells that they went through."""
        cells = self.scaling(stored)
        spread = spread_over(torch.nn.functional.normalize(cells, dim=1), *grid.tolist())
        return spread(self.scorer(DenseRegions(cells))).T.numpy(), spread


def spread_over(unit: Tensor, columns: int, rows: int) -> Spread:
    """Affinities take memory quadratic in the cells, so a large map is averaged block by block."""
    places = np.arange(rows * columns).reshape(rows, columns)
    bands = np.array_split(places, -(-rows // BLOCK_SIDE))
    blocks = [block.ravel() for band in bands for block in np.array_split(band, -(-columns // BLOCK_SIDE), axis=1)]

    @lru_cache(1)
    def affinity(block: int) -> Tensor:
        members = unit[blocks[block]]
        return (AFFINITY_SHARPNESS * members @ members.T).softmax(dim=1)

    def spread(values: Tensor) -> Tensor:
        averaged = torch.empty_like(values)
        for block, members in enumerate(blocks):
            averaged[members] = affinity(block) @ values[members]
        return averaged

    return spread


def unit_range(scores: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """Put `values`, by default the map itself, on the scale where the map's floor is 0 and its peak 1."""
    peak = scores.max()
    return 1 - (peak - (scores if values is None else values)) / max(peak - np.quantile(scores, FLOOR_QUANTILE), 1e-6)


def _normalised_cuts(spread: Spread, heights: np.ndarray) -> np.ndarray:
    """At each level, the chance that a step in the graph leaves the region, plus the chance that one enters it."""
    inside = torch.from_numpy(heights[:, None] > LEVELS).float()
    outside, lands_inside = 1 - inside, spread(inside)
    leaves = (inside * (1 - lands_inside)).sum(0) / inside.sum(0).clamp(min=1)
    return (leaves + (outside * lands_inside).sum(0) / outside.sum(0).clamp(min=1)).numpy()
