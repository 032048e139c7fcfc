"""Every setting and its default, for the command line and Python alike."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from wsod.errors import UserError

Mode = Literal["single", "fast", "quality"]
Engine = Literal["numba", "opencv"]
Margin = Literal["unit", "balanced"]

DEFAULT_DEVICE = "auto"
MAX_INPUT_SIZE = 2048


def _require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise UserError(f"{name} is {value!r}, but must be {wanted}.")


def _require_choice(name: str, value: str, choices: object) -> None:
    _require(value in get_args(choices), name, value, "one of " + ", ".join(get_args(choices)))


@dataclass(frozen=True)
class ProposalSettings:
    mode: Mode = "fast"
    engine: Engine = "numba"
    max_boxes: int = 1500

    def __post_init__(self) -> None:
        _require_choice("mode", self.mode, Mode)
        _require_choice("engine", self.engine, Engine)
        _require(self.max_boxes >= 1, "max-boxes", self.max_boxes, "at least 1")


@dataclass(frozen=True)
class FeatureSettings:
    backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    size: int = 448
    """The long side of the backbone's input, in pixels."""
    flip: bool = False
    pooling: Literal["map"] = "map"

    def __post_init__(self) -> None:
        _require(32 <= self.size <= MAX_INPUT_SIZE, "size", self.size, f"from 32 to {MAX_INPUT_SIZE}")
        _require(self.pooling == "map", "pooling", self.pooling, "map")


@dataclass(frozen=True)
class TrainSettings:
    method: Literal["soft-latent"] = "soft-latent"
    l2: float = 1e-4
    cell_l2: float = 1e-4
    """λ of the class maps."""
    beta: float = 1.0
    margin: Margin = "unit"
    max_iterations: int = 300

    def __post_init__(self) -> None:
        _require(self.method == "soft-latent", "method", self.method, "soft-latent")
        _require(0 <= self.l2 < math.inf, "l2", self.l2, "0 or more")
        _require(0 <= self.cell_l2 < math.inf, "cell-l2", self.cell_l2, "0 or more")
        _require(0 < self.beta < math.inf, "beta", self.beta, "above 0")
        _require_choice("margin", self.margin, Margin)
        _require(self.max_iterations >= 1, "max-iterations", self.max_iterations, "at least 1")


@dataclass(frozen=True)
class MaskSettings:
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    size: int = 512
    """The side of its square input, in pixels."""

    def __post_init__(self) -> None:
        _require(self.size in (256, 512, 768, 1024), "size", self.size, "256, 512, 768 or 1024")


@dataclass(frozen=True)
class RefineSettings:
    epochs: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        _require(self.epochs >= 1, "epochs", self.epochs, "at least 1")
        _require(0 <= self.seed < 2**32, "seed", self.seed, "from 0 to 2^32 − 1")


@dataclass(frozen=True)
class DetectSettings:
    top: int = 30
    """The most boxes kept for each image and class."""
    nms: float = 0.4

    def __post_init__(self) -> None:
        _require(self.top >= 1, "top", self.top, "at least 1")
        _require(0 <= self.nms <= 1, "nms", self.nms, "from 0 to 1")


@dataclass(frozen=True)
class RunSettings:
    proposals: ProposalSettings = field(default_factory=ProposalSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    masks: MaskSettings | None = field(default_factory=MaskSettings)
    refine: RefineSettings | None = field(default_factory=RefineSettings)


DEFAULT_PRESET = "default"
PRESETS = {
    "fast": RunSettings(features=FeatureSettings(size=336), masks=MaskSettings(size=256)),
    "default": RunSettings(features=FeatureSettings(flip=True)),
    "best": RunSettings(features=FeatureSettings(flip=True), refine=RefineSettings(epochs=16)),
}
