"""Settings of the stages up to the linear model, and of detection."""

import math
from dataclasses import dataclass
from typing import Literal

from wsod.settings.checks import require, require_choice

Mode = Literal["single", "fast", "quality"]
Engine = Literal["numba", "opencv"]
Search = Literal["proposals", "exact"]
Margin = Literal["unit", "balanced"]

MAX_INPUT_SIZE = 2048


@dataclass(frozen=True)
class ProposalSettings:
    mode: Mode = "fast"
    engine: Engine = "numba"
    max_boxes: int = 1500

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, Mode)
        require_choice("engine", self.engine, Engine)
        require(self.max_boxes >= 1, "max-boxes", self.max_boxes, "at least 1")


@dataclass(frozen=True)
class FeatureSettings:
    backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    size: int = 448
    """The long side of the backbone's input, in pixels."""
    flip: bool = False
    pooling: Literal["map"] = "map"

    def __post_init__(self) -> None:
        require(32 <= self.size <= MAX_INPUT_SIZE, "size", self.size, f"from 32 to {MAX_INPUT_SIZE}")
        require(self.pooling == "map", "pooling", self.pooling, "map")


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
        require(self.method == "soft-latent", "method", self.method, "soft-latent")
        require(0 <= self.l2 < math.inf, "l2", self.l2, "0 or more")
        require(0 <= self.cell_l2 < math.inf, "cell-l2", self.cell_l2, "0 or more")
        require(0 < self.beta < math.inf, "beta", self.beta, "above 0")
        require_choice("margin", self.margin, Margin)
        require(self.max_iterations >= 1, "max-iterations", self.max_iterations, "at least 1")


@dataclass(frozen=True)
class DetectSettings:
    top: int = 30
    """The most boxes kept for each image and class."""
    nms: float = 0.4
    search: Search = "proposals"

    def __post_init__(self) -> None:
        require(self.top >= 1, "top", self.top, "at least 1")
        require(0 <= self.nms <= 1, "nms", self.nms, "from 0 to 1")
        require_choice("search", self.search, Search)
