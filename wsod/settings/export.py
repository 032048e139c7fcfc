"""Settings of `export`."""

from dataclasses import dataclass
from typing import Literal

from wsod.errors import UserError
from wsod.settings.checks import require, require_choice
from wsod.settings.masks import MaskSettings

ExportFormat = Literal[
    "csv", "coco", "coco-results", "voc", "voc-results", "yolo", "label-studio", "crops", "counts", "onnx"
]

FORMATS_OF = {
    "val": ("yolo", "voc"),
    "masks": ("yolo", "coco", "coco-results"),
    "to_correct": ("csv", "coco", "voc", "yolo", "label-studio"),
    "int8": ("onnx",),
    "backbone": ("onnx",),
}
"""The settings that only some formats can follow."""


@dataclass(frozen=True)
class ExportSettings:
    min_score: float | None = None
    """None stands for the model's thresholds."""
    val: float = 0.0
    """The share of images that a YOLO or VOC data set holds out."""
    url_prefix: str | None = None
    """What Label Studio needs before an image's relative path. None suits its local files."""
    corrections: bool = True
    """Whether people's corrections in the run's folder take the place of the machine's boxes."""
    to_correct: int | None = None
    """Write only this many images: those whose correction would teach the model most."""
    masks: bool = False
    """Whether to outline each box's object."""
    segmenter: str = MaskSettings.segmenter
    """The SAM 2 model that outlines."""
    mask_size: int = 1024
    """The side of its square input, in pixels."""
    device: str = "auto"
    """Where the segmenter runs."""
    int8: bool = False
    """Whether an ONNX model stores its weights in 8 bits."""
    backbone: str | None = None
    """For ONNX, where the model's local backbone is, if it has moved."""

    def __post_init__(self) -> None:
        require(0 <= (self.min_score or 0) <= 1, "min-score", self.min_score, "from 0 to 1")
        require(0 <= self.val < 1, "val", self.val, "from 0 to below 1")
        MaskSettings(self.segmenter, self.mask_size)  # which checks the size
        require(self.to_correct is None or self.to_correct >= 1, "to-correct", self.to_correct, "at least 1")

    def check_format(self, form: ExportFormat) -> None:
        """Refuse a setting that `form` would ignore."""
        require_choice("format", form, ExportFormat)
        for name, forms in FORMATS_OF.items():
            if getattr(self, name) and form not in forms:
                option = "--" + name.replace("_", "-")
                raise UserError(
                    f"The format {form} has no use for {option}.\nLeave it out, or export {' or '.join(forms)}."
                )
