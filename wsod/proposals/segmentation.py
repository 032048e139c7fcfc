"""Graph-based segmentation (Felzenszwalb and Huttenlocher, IJCV 2004), compiled."""

import numpy as np

from wsod.kernels.jit import njit

STEPS_PER_LEVEL = 16
"""Edge weights are rounded to this fraction of a grey level, so that they sort by counting."""


@njit(fastmath=True)
def sorted_edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join each pixel to its right and lower neighbours, most alike first.

    pixels: (height, width, n_channels) in 0..255. Returns ends (n_edges, 2) and weights (n_edges,).
    """
    height, width, n_channels = pixels.shape
    steps = np.zeros((height, width, 2), np.uint16)
    starts = np.zeros(256 * n_channels * STEPS_PER_LEVEL, np.uint32)
    for y in range(height):
        for x in range(width):
            for down in range(2):
                if y + down < height and x + 1 - down < width:
                    squared = np.float32(0)
                    for channel in range(n_channels):
                        squared += (pixels[y, x, channel] - pixels[y + down, x + 1 - down, channel]) ** 2
                    steps[y, x, down] = np.sqrt(squared) * STEPS_PER_LEVEL
                    starts[steps[y, x, down] + 1] += 1
    starts = np.cumsum(starts)
    ends = np.empty((starts[-1], 2), np.uint32)
    weights = np.empty(starts[-1], np.float32)
    for y in range(height):
        for x in range(width):
            for down in range(2):
                if y + down < height and x + 1 - down < width:
                    step = steps[y, x, down]
                    slot = starts[step]
                    starts[step] += 1
                    ends[slot, 0] = y * width + x
                    ends[slot, 1] = (y + down) * width + x + 1 - down
                    weights[slot] = step / STEPS_PER_LEVEL
    return ends, weights


@njit(inline="always")
def _root(parents: np.ndarray, pixel: int) -> int:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@njit(inline="always")
def _join(parents: np.ndarray, sizes: np.ndarray, a: int, b: int) -> int:
    if sizes[a] < sizes[b]:
        a, b = b, a
    parents[b] = a
    sizes[a] += sizes[b]
    return a


@njit(error_model="numpy")
def segment(ends: np.ndarray, weights: np.ndarray, n_pixels: int, k: float, min_size: int) -> np.ndarray:
    """Label each pixel with its region, from 0. A larger k gives larger regions. Returns (n_pixels,)."""
    parents = np.arange(n_pixels).astype(np.uint32)
    sizes = np.ones(n_pixels, np.uint32)
    tolerances = np.full(n_pixels, k, np.float32)
    borders = np.empty(len(ends), np.uint32)
    n_borders = 0
    for edge in range(len(ends)):
        a, b = _root(parents, ends[edge, 0]), _root(parents, ends[edge, 1])
        if a == b:
            continue
        if weights[edge] <= min(tolerances[a], tolerances[b]):
            joined = _join(parents, sizes, a, b)
            tolerances[joined] = weights[edge] + k / sizes[joined]
        else:
            borders[n_borders] = edge
            n_borders += 1
    for edge in borders[:n_borders]:
        a, b = _root(parents, ends[edge, 0]), _root(parents, ends[edge, 1])
        if a != b and min(sizes[a], sizes[b]) < min_size:
            _join(parents, sizes, a, b)
    return _number_regions(parents)


@njit()
def _number_regions(parents: np.ndarray) -> np.ndarray:
    labels = np.empty(len(parents), np.uint32)
    n_regions = 0
    for pixel in range(len(parents)):
        if parents[pixel] == pixel:
            labels[pixel] = n_regions
            n_regions += 1
    for pixel in range(len(parents)):
        labels[pixel] = labels[_root(parents, np.uint32(pixel))]
    return labels
