"""What a class's objects look like, so that the head keeps quiet on things unlike any that it learned from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsod.head.batches import TrainingImage
from wsod.head.network import N_PROTOTYPES
from wsod.head.targets import assign
from wsod.runtime.sampling import sampled

SAMPLED_IMAGES = 120
"""Of each class."""
MIN_IMAGES = 8
"""Fewer say too little about how a class varies, and it gets no gate."""
OBJECTS_AN_IMAGE, CELLS_AN_OBJECT = 4, 6
MISSED_SHARE = 0.02
"""Of objects in unseen images, this many fall below the floor."""
HIGHEST_FLOOR = 0.6
"""A class that looks all alike in training may still turn up in another light or place."""


def fit_gate(images: Sequence[TrainingImage]) -> tuple[Tensor, Tensor]:
    """Returns unit prototypes (n_classes, N_PROTOTYPES, n_features), and the least cosine to them (n_classes,)."""
    n_classes, n_features = len(images[0].labels), images[0].features[0]["cells"].shape[1]
    prototypes, floors = torch.zeros(n_classes, N_PROTOTYPES, n_features), torch.full((n_classes,), -1.0)
    for column in range(n_classes):
        holding = [image for image in images if (image.targets.classes[~image.targets.difficult] == column).any()]
        if len(holding) < MIN_IMAGES:
            continue
        objects = [_central_cells(image, column) for image in sampled(holding, SAMPLED_IMAGES)]
        halves = torch.cat(objects[::2]), torch.cat(objects[1::2])
        # Each half is measured against the other's prototypes, as a new image would be.
        cosines = [(half @ _cluster(other).T).amax(dim=(1, 2)) for half, other in (halves, halves[::-1])]
        prototypes[column] = _cluster(torch.cat(halves))
        floors[column] = torch.cat(cosines).quantile(MISSED_SHARE).clamp(max=HIGHEST_FLOOR)
    return prototypes, floors


def _central_cells(image: TrainingImage, column: int) -> Tensor:
    """Some of the cells that learn each object, at unit length. Returns (n_objects, CELLS_AN_OBJECT, n_features)."""
    record, targets = image.features[0], image.targets
    chosen = []
    for box in np.flatnonzero((targets.classes == column) & ~targets.difficult)[:OBJECTS_AN_IMAGE]:
        central = np.flatnonzero(assign(targets.where(box[None]), image.labels, *record["grids"][::-1])[1])
        chosen.append(central[np.linspace(0, len(central) - 1, CELLS_AN_OBJECT).astype(int)])
    return normalize(torch.from_numpy(record["cells"][np.array(chosen)]).float(), dim=-1)


def _cluster(objects: Tensor) -> Tensor:
    """Spherical k-means, started from cells that are far apart."""
    cells = objects.flatten(0, 1)
    centres = normalize(cells.mean(0, keepdim=True), dim=1)
    while len(centres) < N_PROTOTYPES:
        centres = torch.cat([centres, cells[(cells @ centres.T).amax(dim=1).argmin()][None]])
    for _ in range(10):
        centres = normalize((1e-3 * centres).index_add(0, (cells @ centres.T).argmax(dim=1), cells), dim=1)
    return centres
