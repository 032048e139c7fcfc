"""Guess boxes for tagged pictures, in checkpointed steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import RecordView
from wsod.head.targets import Targets
from wsod.networks.devices import one_image_a_core
from wsod.networks.masks import Candidates
from wsod.pseudo_boxes.class_maps import Calibration, ClassMapper
from wsod.pseudo_boxes.map_boxes import Labeller
from wsod.pseudo_boxes.separation import Probe, known_probe
from wsod.runtime.progress import counter, log
from wsod.runtime.threads import thread_map

IMAGES_A_CHECKPOINT = 500

Arrays = dict[str, np.ndarray]


def pseudo_labels(
    model: StoredModel,
    images: Sequence[RecordView],
    labels: np.ndarray,
    masks: Mapping[int, RecordView] | None,
    rows: Sequence[int],
    checkpoints: Checkpoints,
) -> list[Targets]:
    """For each of `rows`. All the images, with their labels (n_images, n_classes), serve to calibrate."""
    if not rows:
        return []

    def remembered(name: str, compute: Callable[[], Arrays]) -> Arrays:
        if (arrays := checkpoints.load(name)) is None:
            checkpoints.save(name, arrays := compute())
        return arrays

    def label(row: int) -> Targets:
        return labeller(images[row], labels[row], Candidates.of(masks[row]) if masks else None)

    def label_some(start: int) -> Arrays:
        found = []
        for targets in thread_map(label, rows[start : start + IMAGES_A_CHECKPOINT]):
            found.append(asdict(targets))
            tick()
        flat = {name: np.concatenate([targets[name] for targets in found]) for name in found[0]}
        return {**flat, "ends": np.cumsum([len(targets["boxes"]) for targets in found])}

    found: list[Targets] = []
    with one_image_a_core(), counter("pseudo-boxes", len(rows)) as tick:
        mapper = ClassMapper.of(model.groups)
        labeller = Labeller(
            mapper, Calibration(**remembered("levels", lambda: asdict(mapper.calibrate(images, labels))))
        )
        probe = None
        if "attention" in images[0] and not (probe := known_probe(model.settings.backbone_id)):
            fitted = remembered("probe", partial(_fit_probe, labeller, images, labels))
            probe = Probe(fitted["weights"], float(fitted["bias"])) if fitted else None
        if probe is None:
            log.info("These features give no attention to go by, so objects that touch are less well told apart.")
        labeller = replace(labeller, probe=probe)
        for start in range(0, len(rows), IMAGES_A_CHECKPOINT):
            flat = remembered(f"boxes{start}", partial(label_some, start))
            found += map(
                Targets, *(np.split(flat[name], flat["ends"][:-1]) for name in ("boxes", "classes", "difficult"))
            )
    return found


def _fit_probe(labeller: Labeller, images: Sequence[RecordView], labels: np.ndarray) -> Arrays:
    probe = labeller.fit_probe(images, labels)
    return {"weights": probe.weights, "bias": np.array(probe.bias)} if probe else {}
