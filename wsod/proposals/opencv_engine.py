"""OpenCV's own selective search."""

import cv2
import numpy as np

from wsod.boxes import area, as_boxes
from wsod.errors import UserError
from wsod.settings.proposals import Mode

LONG_SIDE = 500


def search(rgb: np.ndarray, mode: Mode) -> tuple[np.ndarray, np.ndarray]:
    """Returns distinct boxes (n_boxes, 4), and each one's place by falling area, from 1.

    OpenCV orders its boxes with an unseeded `rand()`, so that order is thrown away.
    """
    if not hasattr(getattr(cv2, "ximgproc", None), "segmentation"):
        raise UserError(
            "--engine opencv needs OpenCV's contrib modules, and another OpenCV wheel has overwritten them.\n"
            "Use the default engine, or run: pip install --force-reinstall --no-deps opencv-contrib-python-headless"
        )
    searcher = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    searcher.setBaseImage(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    {
        "single": searcher.switchToSingleStrategy,
        "fast": searcher.switchToSelectiveSearchFast,
        "quality": searcher.switchToSelectiveSearchQuality,
    }[mode]()
    boxes = np.unique(as_boxes(searcher.process()), axis=0)
    boxes[:, 2:] += boxes[:, :2]
    return boxes[np.argsort(-area(boxes), kind="stable")], np.arange(1, len(boxes) + 1)
