"""Hierarchical grouping of regions (Uijlings et al., IJCV 2013), compiled."""

import heapq

import numpy as np

from wsod.kernels.jit import njit


@njit()
def outline(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """labels: (height, width). Returns sizes (n_regions,), boxes (n_regions, 4), touching (n_regions, n_regions)."""
    height, width = labels.shape
    n_regions = labels.max() + 1
    sizes = np.zeros(n_regions, np.float32)
    boxes = np.zeros((n_regions, 4), np.float32)
    boxes[:, 0], boxes[:, 1] = width, height
    touching = np.zeros((n_regions, n_regions), np.bool_)
    for y in range(height):
        for x in range(width):
            region = labels[y, x]
            sizes[region] += 1
            boxes[region, 0], boxes[region, 1] = min(boxes[region, 0], x), min(boxes[region, 1], y)
            boxes[region, 2], boxes[region, 3] = max(boxes[region, 2], x + 1), y + 1
            for other in (labels[y, max(x - 1, 0)], labels[max(y - 1, 0), x]):
                if other != region:
                    touching[region, other] = touching[other, region] = True
    return sizes, boxes, touching


@njit()
def histograms(labels: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Each region's histograms side by side, summing to 1.

    labels: (n_pixels,). bins: (n_pixels, n_planes), each below n_bins. Returns (n_regions, n_planes * n_bins).
    """
    n_planes = bins.shape[1]
    counts = np.zeros((labels.max() + 1, n_planes, n_bins), np.float32)
    for pixel in range(len(labels)):
        for plane in range(n_planes):
            counts[labels[pixel], plane, bins[pixel, plane]] += 1
    flat = counts.reshape(len(counts), -1)
    return flat / flat.sum(axis=1).reshape(-1, 1)


@njit(fastmath=True, error_model="numpy")
def _cost(a: int, b: int, looks: np.ndarray, sizes: np.ndarray, boxes: np.ndarray, per_pixel: np.ndarray) -> float:
    """Minus the similarity of two regions, up to a constant. per_pixel weighs the size and fill terms."""
    shared = np.float32(0)
    for bin_ in range(looks.shape[1]):
        shared += min(looks[a, bin_], looks[b, bin_])
    width = max(boxes[a, 2], boxes[b, 2]) - min(boxes[a, 0], boxes[b, 0])
    height = max(boxes[a, 3], boxes[b, 3]) - min(boxes[a, 1], boxes[b, 1])
    size = sizes[a] + sizes[b]
    return per_pixel[0] * size + per_pixel[1] * (width * height - size) - shared


@njit(error_model="numpy")
def group(
    looks: np.ndarray, sizes: np.ndarray, boxes: np.ndarray, touching: np.ndarray, size: float, fill: float
) -> np.ndarray:
    """Merge the most similar touching regions until one is left.

    looks: (n_regions, n_bins), the histograms to intersect. `size` and `fill` weigh those two terms.
    Returns (2 n_regions − 1, 4): the boxes of the first regions, then of each merge in turn.
    """
    n_regions = len(sizes)
    found = np.concatenate((boxes, boxes[1:]))
    looks, sizes, boxes, touching = looks.copy(), sizes.copy(), boxes.copy(), touching.copy()
    per_pixel = np.array([size, fill]) / sizes.sum()
    heap = [
        (_cost(a, b, looks, sizes, boxes, per_pixel), a, b, 0)
        for a in range(n_regions)
        for b in np.flatnonzero(touching[a, :a])
    ]
    heapq.heapify(heap)
    changed = np.zeros(n_regions, np.int64)
    for merge in range(1, n_regions):
        _, a, b, pushed = heapq.heappop(heap)
        while max(changed[a], changed[b]) > pushed:
            _, a, b, pushed = heapq.heappop(heap)
        changed[a] = changed[b] = merge
        _absorb(a, b, looks, sizes, boxes, touching)
        found[n_regions + merge - 1] = boxes[a]
        for other in np.flatnonzero(touching[a]):
            touching[other, a], touching[other, b] = True, False
            heapq.heappush(heap, (_cost(a, other, looks, sizes, boxes, per_pixel), a, other, merge))
    return found


@njit(error_model="numpy")
def _absorb(a: int, b: int, looks: np.ndarray, sizes: np.ndarray, boxes: np.ndarray, touching: np.ndarray) -> None:
    """Make row a describe the union of regions a and b."""
    share = sizes[b] / (sizes[a] + sizes[b])
    for bin_ in range(looks.shape[1]):
        looks[a, bin_] += share * (looks[b, bin_] - looks[a, bin_])
    sizes[a] += sizes[b]
    for axis in range(2):
        boxes[a, axis] = min(boxes[a, axis], boxes[b, axis])
        boxes[a, axis + 2] = max(boxes[a, axis + 2], boxes[b, axis + 2])
    for other in range(len(sizes)):
        touching[a, other] |= touching[b, other]
    touching[a, a] = touching[a, b] = False
