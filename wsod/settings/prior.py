"""Settings of `prior`."""

from dataclasses import dataclass

from wsod.settings.checks import require
from wsod.settings.features import MIN_TILE


@dataclass(frozen=True)
class PriorSettings:
    detector: str = "google/owlvit-base-patch32"
    """An OWL-ViT or OWLv2 model: its hub name, or a local folder."""
    tile: int = 0
    """If not 0, the detector also sees overlapping tiles of this many original pixels."""

    def __post_init__(self) -> None:
        require(not self.tile or self.tile >= MIN_TILE, "tile", self.tile, f"0, or at least {MIN_TILE}")
