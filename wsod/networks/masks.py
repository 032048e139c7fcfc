"""Candidate masks in the compact form that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import cv2
import numpy as np

from wsod.boxes import as_boxes, boxes_of_stats, hull, rescale

MASK_SIDE = 64
SPECK_SHARE = 0.1
"""Pieces smaller than this share of a mask's largest piece do not stretch its box."""


@dataclass(frozen=True)
class Masks:
    boxes: np.ndarray
    """(n_masks, 4), in the picture's pixels."""
    masks: np.ndarray
    """(n_masks, 64, 8) uint8: each mask on a 64 × 64 grid over the whole picture, eight columns to a byte."""
    stability: np.ndarray
    """(n_masks,): the area where a mask's logit is above 1, over the area where it is above −1."""

    @classmethod
    def of(cls, record: Mapping[str, np.ndarray]) -> Masks:
        return cls(*(record[field.name] for field in fields(cls)))

    def coverage(self, columns: int, rows: int) -> np.ndarray:
        """The share of each cell that each mask covers. Returns (n_masks, rows * columns)."""
        edges = np.arange(MASK_SIDE + 1) / MASK_SIDE
        down, across = (span_coverage(edges[:-1] * n, edges[1:] * n, n) for n in (rows, columns))
        return (down.T @ np.unpackbits(self.masks, axis=2).astype(np.float32) @ across).reshape(-1, rows * columns)


def span_coverage(starts: np.ndarray, stops: np.ndarray, n_cells: int) -> np.ndarray:
    """The share of each cell in a line that each span covers. Returns (n_spans, n_cells)."""
    cells = np.arange(n_cells)
    return np.clip(np.minimum(stops[:, None], cells + 1) - np.maximum(starts[:, None], cells), 0, 1).astype(np.float32)


def pack_masks(masks: np.ndarray, stability: np.ndarray, size: tuple[int, int]) -> Masks:
    """masks: (n_masks, side, side) bool, over a whole picture of `size`. Empty ones are dropped."""
    kept = masks.any(axis=(1, 2))
    boxes, small = [], []
    for mask in masks[kept].view(np.uint8):
        stats = cv2.connectedComponentsWithStats(mask)[2][1:]
        boxes.append(hull(boxes_of_stats(stats[stats[:, 4] >= SPECK_SHARE * stats[:, 4].max()])))
        small.append(cv2.resize(mask * 255, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA) >= 127)
    return Masks(
        rescale(as_boxes(boxes), masks.shape[:0:-1], size),
        np.packbits(np.array(small, bool).reshape(-1, MASK_SIDE, MASK_SIDE), axis=2),
        stability[kept].astype(np.float32),
    )
