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
        depths, wholes = np.zeros((rows, columns)), list[dict[str, np.ndarray]]()
        for x0, y0, x1, y1 in tile_windows((columns, rows), self.tile_cells).tolist():
            pixels = image.image.crop(rescale(np.array([x0, y0, x1, y1]), (columns, rows), image.image.size).tolist())
            views = [_maps_of(view) for view in self.backbone(pixels, (x1 - x0, y1 - y0), flip)]
            wholes = wholes or [
                {name: np.empty((rows, columns, *part.shape[2:]), part.dtype) for name, part in maps.items()}
                for maps in views
            ]
            depth = np.outer(_depths(y1 - y0), _depths(x1 - x0))
            ys, xs = np.nonzero(depth > depths[y0:y1, x0:x1])
            depths[y0 + ys, x0 + xs] = depth[ys, xs]
            n_rows, n_columns = views[0]["cells"].shape[:2]  # a backbone of fixed size gives another grid
            own = ys * n_rows // (y1 - y0), xs * n_columns // (x1 - x0)
            for whole, maps, direction in zip(wholes, views, (1, -1), strict=False):
                for name, part in maps.items():
                    whole[name][:, ::direction][y0 + ys, x0 + xs] = part[:, ::direction][own]
        return [*map(_view_of, wholes)]


def _maps_of(view: View) -> dict[str, np.ndarray]:
    """Its arrays by name, each (rows, columns, n)."""
    return {name: part.reshape(*view.cells.shape[:2], -1) for name, part in view._asdict().items() if part is not None}


def _view_of(maps: dict[str, np.ndarray]) -> View:
    n_cells = maps["cells"][..., 0].size
    attention = maps["attention"].reshape(n_cells, -1, 4) if "attention" in maps else None
    return View(maps["cells"], attention, maps.get("details"))


def _depths(n_cells: int) -> np.ndarray:
    return np.minimum(np.arange(n_cells), np.arange(n_cells)[::-1]) + 1
