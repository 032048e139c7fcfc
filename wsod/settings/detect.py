"""Settings of `detect`."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal

from wsod.settings.checks import require, require_choice
from wsod.settings.features import FeatureSettings
from wsod.settings.masks import MaskSettings

Search = Literal["proposals", "exact"]

DEFAULT_TOP = 30


@dataclass(frozen=True)
class DetectSettings:
    top: int | None = None
    """The most boxes kept for each image and class. None stands for DEFAULT_TOP for each tile."""
    nms: float = 0.4
    """The highest IoU between two boxes of a class."""
    search: Search = "proposals"
    size: int | None = None
    """The long side of the backbone's input, in pixels. None stands for the model's."""
    tile: int | None = None
    """Work on overlapping tiles of this many original pixels, or with 0 on none. None stands for the model's."""

    def __post_init__(self) -> None:
        require(self.top is None or self.top >= 1, "top", self.top, "at least 1")
        require(0 <= self.nms <= 1, "nms", self.nms, "from 0 to 1")
        require_choice("search", self.search, Search)
        FeatureSettings(size=FeatureSettings.size if self.size is None else self.size, tile=self.tile or 0)

    def most_boxes(self, n_tiles: int = 1) -> int:
        """How many boxes of one class an image of `n_tiles` tiles keeps."""
        return self.top or DEFAULT_TOP * n_tiles


@dataclass(frozen=True)
class DrawSettings:
    heat_maps: bool = False
    """Whether to show, beside each picture, where the model sees each class that it found."""
    font: str | PathLike[str] | None = None
    """A font file, for class names in a script that no installed font has."""
    masks: bool = False
    """Whether to outline the object in each box."""
    segmenter: str = MaskSettings.segmenter
    """The SAM 2 model that outlines: a hub name, or a local folder."""
