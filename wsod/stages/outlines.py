"""Outline the object in each box with SAM 2."""

from pathlib import Path

from wsod.datasets.detections import Detections
from wsod.datasets.images import load_image
from wsod.datasets.writers.content import Outline
from wsod.networks.weights import segmenter_folder
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map
from wsod.settings.export import ExportSettings


def outlines_of(detections: Detections, root: Path, settings: ExportSettings) -> list[Outline]:
    """The polygons of each box, in pixels.

    detections: in order of image.
    root: the folder that their paths start from.
    settings: name the segmenter, its input size and its device.
    """
    boxed = [
        (root / path, found.boxes)
        for path, found in zip(detections.images, detections.by_image(), strict=True)
        if len(found.boxes)
    ]
    if not boxed:
        return []
    folder = segmenter_folder(settings.segmenter)

    from wsod.datasets.polygons import polygons_of
    from wsod.networks.devices import one_image_a_core, pick_device
    from wsod.networks.segmenter import Segmenter

    segmenter = Segmenter(folder, settings.mask_size, pick_device(settings.device))

    def outline(index: int) -> list[Outline]:
        file, boxes = boxed[index]
        loaded = load_image(file, settings.mask_size)
        return list(map(polygons_of, segmenter.outline(loaded.image, loaded.size, boxes), boxes.tolist(), strict=True))

    with one_image_a_core(len(boxed)):
        done = track(thread_map(outline, range(len(boxed))), len(boxed), "outline")
        return [polygons for outlines in done for polygons in outlines]
