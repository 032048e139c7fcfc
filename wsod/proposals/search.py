"""One picture in, ranked boxes out, with either engine."""

import numpy as np
from PIL import Image

from wsod.boxes import as_boxes, rescale
from wsod.proposals import numba_engine, opencv_engine
from wsod.proposals.ranking import rank
from wsod.settings import ProposalSettings


def search_side(settings: ProposalSettings) -> int:
    """The long side that larger pictures are shrunk to."""
    if settings.engine == "opencv":
        return opencv_engine.LONG_SIDE
    return numba_engine.STRATEGIES[settings.mode].long_side


def propose(image: Image.Image, size: tuple[int, int], settings: ProposalSettings) -> np.ndarray:
    """Boxes (n_boxes, 4) in a frame of `size`, best first. The first is the whole picture."""
    shrink = min(1.0, search_side(settings) / max(image.size))
    width, height = (max(1, round(side * shrink)) for side in image.size)
    rgb = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    engine = opencv_engine if settings.engine == "opencv" else numba_engine
    boxes, depths = engine.search(rgb, settings.mode)
    boxes = rank(np.vstack([as_boxes([0, 0, width, height]), boxes]), np.r_[0, depths])
    return rescale(boxes[: settings.max_boxes], (width, height), size)
