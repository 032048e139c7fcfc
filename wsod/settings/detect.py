"""Settings of `detect`."""

from dataclasses import dataclass
from typing import Literal

from wsod.settings.checks import require, require_choice

Search = Literal["proposals", "exact"]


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
