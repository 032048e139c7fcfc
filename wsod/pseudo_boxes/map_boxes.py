"""The boxes that a class's map gives by itself, and with SAM 2's masks. Without a prior, they are the pseudo-boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import RecordView
from wsod.boxes import rescale
from wsod.networks.masks import Masks
from wsod.pseudo_boxes.blobs import boxes_from_map
from wsod.pseudo_boxes.class_cells import ClassCells
from wsod.pseudo_boxes.class_maps import Calibration, ClassMap, ClassMapper
from wsod.pseudo_boxes.select_masks import MaskSet, boxes_from_masks, cover
from wsod.pseudo_boxes.separation import Probe, fit_probe, known_probe
from wsod.pseudo_boxes.split_cells import boxes_from_cells
from wsod.runtime.progress import log
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

PROBE_IMAGES = 2500
MOST_CELLS = 2500
"""Telling objects apart takes memory quadratic in a class's cells. Beyond this many, each blob is one object."""


@dataclass(frozen=True)
class MapBoxes:
    """Of one class in one image. Boxes are (n, 4), in shares of the image, and there is at least one of each kind."""

    map: ClassMap
    from_cells: np.ndarray
    from_masks: np.ndarray
    """The same as `from_cells` where no mask fits."""


@dataclass(frozen=True)
class MapReader:
    mapper: ClassMapper
    calibration: Calibration
    probe: Probe | None = None

    @classmethod
    def fit(cls, model: StoredModel, images: Sequence[RecordView], labels: np.ndarray) -> MapReader:
        """images: features records. labels: (n_images, n_classes)."""
        mapper = ClassMapper.of(model.groups)
        reader, probe = cls(mapper, mapper.calibrate(images, labels)), None

        def pairs(index: int) -> list[np.ndarray]:
            found = reader.class_cells(images[index], labels[index]).values()
            return [cells.probe_sample() for cells in found if len(cells.cells) <= MOST_CELLS]

        if "attention" in images[0] and not (probe := known_probe(model.settings.backbone_id)):
            rows = sampled(range(len(images)), PROBE_IMAGES)
            probe = fit_probe([sample for samples in thread_map(pairs, rows) for sample in samples])
        if probe is None:
            log.info("These features give no attention to go by, so objects that touch are less well told apart.")
        return replace(reader, probe=probe)

    def class_cells(self, image: RecordView, labels: np.ndarray) -> dict[int, ClassCells]:
        """By class, for those that the image is tagged with."""
        maps = self.mapper.maps(image, np.flatnonzero(labels > 0), self.calibration)
        return {column: ClassCells(image, class_map, self.mapper.scaling) for column, class_map in maps.items()}

    def __call__(self, image: RecordView, labels: np.ndarray, masks: RecordView | None) -> dict[int, MapBoxes]:
        """By class, for those that the image is tagged with. labels: (n_classes,)."""
        grid, on_grid = image["grids"], None
        if masks is not None:
            stored = Masks.of(masks)
            on_grid = MaskSet(rescale(stored.boxes, image["sizes"], grid), stored.coverage(*grid), stored.stability)
        return {
            column: MapBoxes(cells.map, *(rescale(boxes, grid, (1, 1)) for boxes in self._boxes(cells, on_grid)))
            for column, cells in self.class_cells(image, labels).items()
        }

    def _boxes(self, cells: ClassCells, masks: MaskSet | None) -> tuple[np.ndarray, np.ndarray]:
        if len(cells.cells) > MOST_CELLS:
            return (blobs := boxes_from_map(cells.map.evidence)), blobs
        separations = cells.separations(self.probe)
        alone = boxes_from_cells(cells, separations)
        if masks is not None and len((pieces := cover(cells.map.evidence, masks)).boxes):
            return alone, boxes_from_masks(cells, separations, pieces)
        return alone, alone
