"""One picture in, ranked boxes out, with either engine."""

import numpy as np
from PIL import Image

from wsod.boxes import as_boxes, rescale
from wsod.proposals import numba_engine, opencv_engine
from wsod.proposals.ranking import FOR_ALL_SIZES, FOR_LARGE_OBJECTS, rank
from wsod.settings import ProposalSettings


def search_side(settings: ProposalSettings) -> int:
    """The longest side at which any part of the search looks at a picture."""
    return numba_engine.SMALL_OBJECTS.long_side if settings.seeks_small_objects else _main_side(settings)


def propose(image: Image.Image, size: tuple[int, int], settings: ProposalSettings) -> np.ndarray:
    """Boxes (n_boxes, 4) in a frame of `size`, best first. The first is the whole picture."""
    main = _shrunk(image, _main_side(settings))
    if settings.engine == "opencv":
        boxes, depths = opencv_engine.search(np.asarray(main), settings.mode)
    else:
        boxes, depths = numba_engine.search(np.asarray(main), numba_engine.STRATEGIES[settings.mode])
    if settings.seeks_small_objects:
        fine = _shrunk(image, numba_engine.SMALL_OBJECTS.long_side)
        fine_boxes, fine_depths = numba_engine.search(np.asarray(fine), numba_engine.SMALL_OBJECTS)
        boxes, depths = np.vstack([boxes, rescale(fine_boxes, fine.size, main.size)]), np.r_[depths, fine_depths]
    ranking = FOR_ALL_SIZES if settings.seeks_small_objects else FOR_LARGE_OBJECTS
    boxes = rank(np.vstack([as_boxes([0, 0, *main.size]), boxes]), np.r_[0, depths], ranking)
    return rescale(boxes[: settings.max_boxes], main.size, size)


def _main_side(settings: ProposalSettings) -> int:
    if settings.engine == "opencv":
        return opencv_engine.LONG_SIDE
    return numba_engine.STRATEGIES[settings.mode].long_side


def _shrunk(image: Image.Image, long_side: int) -> Image.Image:
    shrink = min(1.0, long_side / max(image.size))
    width, height = (max(1, round(side * shrink)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)
