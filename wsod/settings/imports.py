"""The presets of `wsod import`."""

from dataclasses import dataclass
from typing import Literal

from wsod.settings.checks import require, require_choice

ImportFormat = Literal["fast-rcnn", "wsddn", "detectron", "detectron2", "npz", "feat-train"]
Corners = Literal["matlab-yx", "matlab-xy", "pixels", "continuous"]

USUAL_CORNERS: dict[ImportFormat, Corners] = {
    "fast-rcnn": "matlab-yx",
    "wsddn": "matlab-yx",
    "detectron": "pixels",
    "detectron2": "continuous",
    "npz": "continuous",
    "feat-train": "matlab-yx",
}


@dataclass(frozen=True)
class ImportSettings:
    format: ImportFormat
    corners: Corners | None = None
    """How the file writes a box, if not as the format usually does."""
    max_boxes: int | None = None

    def __post_init__(self) -> None:
        require_choice("format", self.format, ImportFormat)
        require_choice("corners", self.convention, Corners)
        require(self.max_boxes is None or self.max_boxes >= 1, "max-boxes", self.max_boxes, "at least 1")

    @property
    def convention(self) -> Corners:
        return self.corners or USUAL_CORNERS[self.format]
