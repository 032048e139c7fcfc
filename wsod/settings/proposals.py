"""Settings of `proposals`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from wsod.settings.checks import require, require_choice

Mode = Literal["single", "fast", "quality"]
Engine = Literal["numba", "opencv"]


@dataclass(frozen=True)
class ProposalSettings:
    mode: Mode = "fast"
    engine: Engine = "numba"
    max_boxes: int = 1500
    small_objects: bool = True
    """Whether the default engine's fast and quality modes add a finer search, and rank small boxes higher."""

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, Mode)
        require_choice("engine", self.engine, Engine)
        require(self.max_boxes >= 1, "max-boxes", self.max_boxes, "at least 1")

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> ProposalSettings:
        """The settings that make the same boxes as those that `stored()` described."""
        return cls(**{"small_objects": False, **stored})

    @property
    def seeks_small_objects(self) -> bool:
        return self.small_objects and self.engine == "numba" and self.mode != "single"

    def stored(self) -> dict[str, Any]:
        """The settings that shape the boxes. The finer search is named only where it runs."""
        return {
            name: value for name, value in asdict(self).items() if name != "small_objects" or self.seeks_small_objects
        }
