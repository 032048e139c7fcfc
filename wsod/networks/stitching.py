"""One feature map of a large image, put together from the maps of overlapping tiles."""

import numpy as np
from PIL import Image

from wsod.boxes import rescale, tile_windows
from wsod.datasets.images import LoadedImage
from wsod.networks.backbone import Backbone, View


class Stitcher:
    """Tiles are laid out in whole cells, so that their maps line up. A cell comes from the tile it is deepest in."""

    def __init__(self, backbone: Backbone, tile: int) -> None:
        self.backbone, self.tile = backbone, tile
        self.tile_cells = len(backbone(Image.new("RGB", (1, 1)), (1, 1))[0].cells)

    def __call__(self, image: LoadedImage, flip: bool) -> list[View]:
        """As `Backbone` gives them, for the whole image."""
        if max(image.size) <= self.tile:
            return self.backbone(image.image, image.size, flip)
        columns, rows = (max(1, round(side * self.tile_cells / self.tile)) for side in image.size)
        depths, wholes = np.zeros((rows, columns)), list[np.ndarray]()
        for x0, y0, x1, y1 in tile_windows((columns, rows), self.tile_cells).tolist():
            pixels = image.image.crop(rescale(np.array([x0, y0, x1, y1]), (columns, rows), image.image.size).tolist())
            first, *mirrored = self.backbone(pixels, (x1 - x0, y1 - y0), flip)
            maps = [first.cells, *(view.cells[:, ::-1] for view in mirrored)]
            if first.attention is not None:
                maps.append(first.attention.reshape(*first.cells.shape[:2], -1, 4))
            wholes = wholes or [np.empty((rows, columns, *part.shape[2:]), part.dtype) for part in maps]
            depth = np.outer(_depths(y1 - y0), _depths(x1 - x0))
            ys, xs = np.nonzero(depth > depths[y0:y1, x0:x1])
            depths[y0 + ys, x0 + xs] = depth[ys, xs]
            for whole, part in zip(wholes, maps, strict=True):  # a backbone of fixed size gives another grid
                whole[y0 + ys, x0 + xs] = part[ys * len(part) // (y1 - y0), xs * part.shape[1] // (x1 - x0)]
        attention = wholes.pop().reshape(rows * columns, -1, 4) if len(wholes) > 1 + flip else None
        return [View(wholes[0], attention), *(View(cells[:, ::-1].copy(), None) for cells in wholes[1:])]


def _depths(n_cells: int) -> np.ndarray:
    return np.minimum(np.arange(n_cells), np.arange(n_cells)[::-1]) + 1
