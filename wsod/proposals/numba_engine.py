"""The default engine: OpenCV for colour, blur and gradients, compiled segmentation and grouping."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from wsod.proposals.grouping import group, histograms, outline
from wsod.proposals.segmentation import segment, sorted_edges

BLUR_SIGMA = 0.8
COLOUR_BINS = 25
TEXTURE_BINS = 20


class Mix(NamedTuple):
    """The weight of each term in the similarity of two regions."""

    colour: float
    texture: float
    size: float
    fill: float


@dataclass(frozen=True)
class Strategy:
    """One hierarchy is built for each colour space, k and mix."""

    long_side: int
    min_size: int
    spaces: tuple[str, ...]
    ks: tuple[float, ...]
    mixes: tuple[Mix, ...]


MIXES = Mix(1, 1, 1, 1), Mix(0, 1, 1, 3), Mix(1, 0, 1, 2), Mix(1, 2, 3, 3)
STRATEGIES = {
    "single": Strategy(400, 60, ("hsv",), (100,), MIXES[:1]),
    "fast": Strategy(400, 100, ("hsv", "lab", "rg-grey"), (120, 300), MIXES),
    "quality": Strategy(500, 70, ("hsv", "lab", "rg-grey", "hue", "grey"), (80, 160, 300, 500), MIXES),
}
SMALL_OBJECTS = Strategy(640, 50, ("lab",), (150,), MIXES[::2])
"""A second, finer search. One colour space is enough, as a small object is only a few regions."""


def search(rgb: np.ndarray, strategy: Strategy) -> tuple[np.ndarray, np.ndarray]:
    """Returns boxes (n_boxes, 4), with repeats, and each one's depth in its hierarchy (1: the last merge)."""
    height, width = rgb.shape[:2]
    hierarchies = []
    for space in strategy.spaces:
        pixels = _convert(rgb, space)
        smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), BLUR_SIGMA).reshape(pixels.shape)
        edges = sorted_edges(smooth)
        colour_bins = (pixels * np.float32(COLOUR_BINS / 256)).astype(np.uint8).reshape(height * width, -1)
        texture_bins = _texture_bins(pixels)
        for k in strategy.ks:
            labels = segment(*edges, height * width, float(k), strategy.min_size)
            regions = outline(labels.reshape(height, width))
            colour = histograms(labels, colour_bins, COLOUR_BINS)
            texture = histograms(labels, texture_bins, TEXTURE_BINS)
            for mix in strategy.mixes:
                looks = np.hstack([mix.colour * colour, mix.texture * texture])
                hierarchies.append(group(looks, *regions, float(mix.size), float(mix.fill)))
    return np.concatenate(hierarchies), np.concatenate([np.arange(len(h), 0, -1) for h in hierarchies])


def _convert(rgb: np.ndarray, space: str) -> np.ndarray:
    """Returns (height, width, n_channels) uint8."""
    if space == "lab":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    if space in ("hsv", "hue"):
        hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
        return hsv if space == "hsv" else hsv[..., :1].copy()
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    return grey if space == "grey" else np.dstack([rgb[..., :2], grey])


def _texture_bins(pixels: np.ndarray) -> np.ndarray:
    """Signed derivatives of each channel in four directions, binned. Returns (n_pixels, 4 n_channels) uint8."""
    dx, dy = cv2.Scharr(pixels, cv2.CV_16S, 1, 0), cv2.Scharr(pixels, cv2.CV_16S, 0, 1)
    planes = []
    for derivative in (dx, dy, dx + dy, dx - dy):
        reach = max(int(derivative.max()), -int(derivative.min()), 1)
        half = (TEXTURE_BINS - 1) / 2
        planes.append(cv2.convertScaleAbs(derivative, alpha=half / reach, beta=half))
    return cv2.merge(planes).reshape(pixels.shape[0] * pixels.shape[1], -1)
