"""Tell from a ViT's attention whether two cells lie on one object or on two of a kind."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from wsod.kernels.jit import njit

SHRINKAGE = 0.01
PAIRS_A_DISTANCE = 30
MAX_DISTANCE = 16
MIN_IMAGES = 30


@dataclass(frozen=True)
class Probe:
    """A weighted sum over heads of how differently two cells attend: about −½ on one object and +½ on two."""

    weights: np.ndarray
    """(n_heads,)"""
    bias: float

    def separations(self, gazes: np.ndarray) -> np.ndarray:
        """gazes: (n_cells, 4, n_heads). Returns (n_cells, n_cells)."""
        return _separations(gazes, self.weights) + np.float32(self.bias)


def known_probe(backbone: str) -> Probe | None:
    """A probe belongs to its backbone, not to the data. The default's comes fitted, as small sets could not fit it.

    `backbone` is the name on the hub, or the digest of a local copy.
    """
    for known in json.loads(files(__package__).joinpath("probes.json").read_text(encoding="utf-8")):
        if backbone in known["backbone"]:
            return Probe(np.array(known["weights"], np.float32), known["bias"])
    return None


def gazes_of(attention: np.ndarray, cells: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each head's centre (x, y) and deviations, for some cells at `places` (n, 2). Returns (n, 4, n_heads)."""
    gazes = attention[cells].transpose(0, 2, 1).astype(np.float32, order="C")
    gazes[:, :2] += places[:, :, None]
    gazes[:, 2:] = np.exp(gazes[:, 2:])
    return gazes


def sample_pairs(gazes: np.ndarray, places: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Differences (2, n_pairs, n_heads): of cells with one owner, then of cells with two.

    Both kinds are equally many at each distance, so that a probe cannot learn mere nearness.
    """
    random = np.random.default_rng(0)
    distances, apart = np.linalg.norm(places[:, None] - places, axis=2).round(), owners[:, None] != owners
    chosen = []
    for distance in range(1, MAX_DISTANCE):
        kinds = [np.argwhere((distances == distance) & kind) for kind in (~apart, apart)]
        count = min(PAIRS_A_DISTANCE, *map(len, kinds))
        chosen.append([pairs[random.permutation(len(pairs))[:count]] for pairs in kinds])
    return np.stack([_differences(gazes, pairs) for pairs in np.concatenate(chosen, axis=1)])


def fit_probe(samples: Sequence[np.ndarray]) -> Probe | None:
    """Fisher's discriminant on the `sample_pairs` of many pictures. None if they are too few."""
    if sum(sample.size > 0 for sample in samples) < MIN_IMAGES:
        return None
    together, apart = np.concatenate(samples, axis=1)
    scatter, step = np.cov(together.T) + np.cov(apart.T), apart.mean(0) - together.mean(0)
    weights = np.linalg.solve(scatter + SHRINKAGE * np.diag(np.diag(scatter)), step)
    weights /= weights @ step
    return Probe(weights.astype(np.float32), float(-weights @ (together.mean(0) + step / 2)))


@njit(fastmath=True, inline="always", error_model="numpy")
def _difference(a: np.ndarray, b: np.ndarray, head: int) -> float:
    """The Wasserstein distance of two Gaussians, in units of their width along each axis."""
    x = ((a[0, head] - b[0, head]) ** 2 + (a[2, head] - b[2, head]) ** 2) / (a[2, head] ** 2 + b[2, head] ** 2)
    y = ((a[1, head] - b[1, head]) ** 2 + (a[3, head] - b[3, head]) ** 2) / (a[3, head] ** 2 + b[3, head] ** 2)
    return np.sqrt(x + y)


@njit(fastmath=True, error_model="numpy")
def _differences(gazes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    differences = np.empty((len(pairs), gazes.shape[2]), np.float32)
    for pair in range(len(pairs)):
        for head in range(gazes.shape[2]):
            differences[pair, head] = _difference(gazes[pairs[pair, 0]], gazes[pairs[pair, 1]], head)
    return differences


@njit(fastmath=True, error_model="numpy")
def _separations(gazes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(gazes), len(gazes)), np.float32)
    for first in range(len(gazes)):
        for second in range(first):
            a, b, total = gazes[first], gazes[second], np.float32(0)
            for head in range(len(weights)):
                total += weights[head] * _difference(a, b, head)
            sums[first, second] = sums[second, first] = total
    return sums
