"""Settings of `export`."""

from dataclasses import dataclass
from typing import Literal

from wsod.settings.checks import require

ExportFormat = Literal["csv", "coco", "coco-results", "voc", "voc-results", "yolo", "label-studio"]


@dataclass(frozen=True)
class ExportSettings:
    min_score: float | None = None
    """None stands for the model's threshold."""
    val: float = 0.0
    """The share of pictures that a YOLO or VOC data set holds out."""
    url_prefix: str = "/data/local-files/?d="
    """What Label Studio needs before a picture's relative path."""

    def __post_init__(self) -> None:
        require(0 <= (self.min_score or 0) <= 1, "min-score", self.min_score, "from 0 to 1")
        require(0 <= self.val < 1, "val", self.val, "from 0 to below 1")
