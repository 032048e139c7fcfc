"""Settings of `proposals`."""

from dataclasses import dataclass
from typing import Literal

from wsod.settings.checks import require, require_choice

Mode = Literal["single", "fast", "quality"]


Engine = Literal["numba", "opencv"]


@dataclass(frozen=True)
class ProposalSettings:
    mode: Mode = "fast"
    engine: Engine = "numba"
    max_boxes: int = 1500

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, Mode)
        require_choice("engine", self.engine, Engine)
        require(self.max_boxes >= 1, "max-boxes", self.max_boxes, "at least 1")
