"""Write each picture with its boxes drawn on."""

from pathlib import Path

import numpy as np

from wsod.detections import Detections
from wsod.parallel import thread_map
from wsod.progress import log, track
from wsod.report.drawing import claim_folder, draw_boxes, drawn_path


def draw(detections: Detections, root: Path, folder: Path) -> Path:
    """`detections` are in order of image, as stored. `root` is the folder that their paths start from."""
    claim_folder(folder)
    n_images = len(detections.images)
    starts = np.searchsorted(detections.box_images, np.arange(n_images + 1))

    def draw_one(row: int) -> None:
        target = drawn_path(folder, detections.images[row])
        target.parent.mkdir(parents=True, exist_ok=True)
        own = detections.where(np.arange(starts[row], starts[row + 1]))
        draw_boxes(root / detections.images[row], own).save(target, "JPEG", quality=90)

    for _ in track(thread_map(draw_one, range(n_images)), n_images, "draw"):
        pass
    log.info("Drew %d pictures in %s.", n_images, folder)
    return folder
