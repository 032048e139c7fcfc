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
        depths, wholes = np.zeros((rows, columns)), dict[tuple[int, str], np.ndarray]()
        for x0, y0, x1, y1 in tile_windows((columns, rows), self.tile_cells).tolist():
            pixels = image.image.crop(rescale(np.array([x0, y0, x1, y1]), (columns, rows), image.image.size).tolist())
            depth = np.outer(_depths(y1 - y0), _depths(x1 - x0))
            ys, xs = np.nonzero(depth > depths[y0:y1, x0:x1])
            depths[y0 + ys, x0 + xs] = depth[ys, xs]
            for mirrored, view in enumerate(self.backbone(pixels, (x1 - x0, y1 - y0), flip)):
                for name, part in view._asdict().items():
                    if part is None:
                        continue
                    part = part.reshape(*view.cells.shape[:2], -1)[:, :: -1 if mirrored else 1]
                    if (mirrored, name) not in wholes:
                        wholes[mirrored, name] = np.empty((rows, columns, part.shape[2]), part.dtype)
                    # A backbone of fixed size gives another grid.
                    values = part[ys * len(part) // (y1 - y0), xs * part.shape[1] // (x1 - x0)]
                    wholes[mirrored, name][y0 + ys, columns - 1 - x0 - xs if mirrored else x0 + xs] = values
        if (0, "attention") in wholes:
            wholes[0, "attention"] = wholes[0, "attention"].reshape(rows * columns, -1, 4)
        return [
            View(wholes[side, "cells"], wholes.get((side, "attention")), wholes.get((side, "details")))
            for side in range(1 + flip)
        ]


def _depths(n_cells: int) -> np.ndarray:
    return np.minimum(np.arange(n_cells), np.arange(n_cells)[::-1]) + 1
