"""Where to ask the segmenter for masks."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from wsod.pseudo_boxes.class_maps import unit_range

POINT_LEVEL = 0.5
MAX_POINTS = 12


def prompts_for(scores: np.ndarray) -> np.ndarray:
    """scores: (n_classes, rows, columns). Returns points (n, 2), in shares of width and height."""
    return np.concatenate([_spread_points(unit_range(class_map)) for class_map in scores]) / scores.shape[:0:-1]


def _spread_points(heights: np.ndarray) -> np.ndarray:
    """Cell centres (x, y) far from each other, high on the map and off the region's rim."""
    region = heights > POINT_LEVEL
    centres = np.argwhere(region)[:, ::-1] + 0.5
    depth = distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1][region]
    merit = (heights[region] - 0.3) * np.sqrt(np.minimum(depth, 2))
    distance = np.full(len(centres), float(sum(heights.shape)))
    chosen = []
    for _ in range(min(max(round(0.8 * len(centres) ** 0.5), 3), MAX_POINTS, len(centres))):
        chosen.append(centres[(distance * merit).argmax()])
        distance = np.minimum(distance, np.linalg.norm(centres - chosen[-1], axis=1))
    return np.array(chosen)
