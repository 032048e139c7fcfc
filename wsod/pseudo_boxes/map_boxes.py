"""From a picture's tags to its pseudo-boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsod.artifacts.records import RecordView
from wsod.boxes import as_boxes, rescale
from wsod.head.targets import Targets
from wsod.networks.masks import Candidates
from wsod.pseudo_boxes.class_cells import ClassCells
from wsod.pseudo_boxes.class_maps import Calibration, ClassMapper
from wsod.pseudo_boxes.select_masks import MaskSet, boxes_from_masks, cover
from wsod.pseudo_boxes.separation import Probe, fit_probe
from wsod.pseudo_boxes.split_cells import boxes_from_cells
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

PROBE_IMAGES = 2500


@dataclass(frozen=True)
class Labeller:
    mapper: ClassMapper
    calibration: Calibration
    probe: Probe | None = None

    def claims(self, image: RecordView, labels: np.ndarray) -> dict[int, ClassCells]:
        """By class, for those that the picture is tagged with."""
        maps = self.mapper.maps(image, np.flatnonzero(labels > 0), self.calibration)
        return {column: ClassCells(image, own, self.mapper.scaling) for column, own in maps.items()}

    def fit_probe(self, images: Sequence[RecordView], labels: np.ndarray) -> Probe | None:
        def sample(index: int) -> list[np.ndarray]:
            return [claim.probe_sample() for claim in self.claims(images[index], labels[index]).values()]

        rows = sampled(range(len(images)), PROBE_IMAGES)
        return fit_probe([pairs for samples in thread_map(sample, rows) for pairs in samples])

    def __call__(self, image: RecordView, labels: np.ndarray, candidates: Candidates | None = None) -> Targets:
        """labels: (n_classes,). Each class that the picture is tagged with gets at least one box."""
        claims, masks = self.claims(image, labels), None
        if candidates is not None:
            boxes = rescale(candidates.boxes, image["sizes"], image["grids"])
            masks = MaskSet(boxes, candidates.coverage(*image["grids"]), candidates.stability)
        found = [self._boxes(claim, masks) for claim in claims.values()]
        classes = np.repeat(np.array(list(claims), int), [len(own) for own in found])
        boxes = rescale(np.concatenate([as_boxes([]), *found]), image["grids"], (1, 1))
        return Targets(boxes, classes, np.zeros(len(boxes), bool))

    def _boxes(self, claim: ClassCells, masks: MaskSet | None) -> np.ndarray:
        separations = claim.separations(self.probe)
        if masks is not None and len((pieces := cover(claim.map.evidence, masks)).boxes):
            return boxes_from_masks(claim, separations, pieces)
        return boxes_from_cells(claim, separations)
