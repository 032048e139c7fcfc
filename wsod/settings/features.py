"""Settings of `features`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from wsod.errors import UserError
from wsod.settings.checks import require, require_choice

Pooling = Literal["map", "crop"]


MAX_INPUT_SIZE = 2048
MIN_TILE = 64
FULL_SIZE = 2**31
"""A long side at which no picture is reduced."""


POOLING_OF = {"size": "map", "attention": "map", "details": "map", "tile": "map", "crop_size": "crop", "layer": "crop"}
"""The other settings of features apply to both."""


@dataclass(frozen=True)
class FeatureSettings:
    backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    size: int = 448
    """The long side of the backbone's input, in pixels."""
    flip: bool = False
    attention: bool = True
    """Whether to keep where a ViT's cells attend, by which refinement tells touching objects apart."""
    pooling: Pooling = "map"
    crop_size: int = 224
    """The side that each window is warped to, in pixels."""
    layer: str | None = None
    """Where a crop's vector is taken; by default, before the classifier."""
    tile: int = 0
    """If not 0, the backbone sees overlapping tiles of this many original pixels, each at `size`."""
    details: bool = True
    """Whether to keep what a ViT's earlier blocks see, from which the head learns edges and textures."""

    def __post_init__(self) -> None:
        require(32 <= self.size <= MAX_INPUT_SIZE, "size", self.size, f"from 32 to {MAX_INPUT_SIZE}")
        require(32 <= self.crop_size <= 512, "crop-size", self.crop_size, "from 32 to 512")
        require(not self.tile or self.tile >= MIN_TILE, "tile", self.tile, f"0, or at least {MIN_TILE}")
        require_choice("pooling", self.pooling, Pooling)
        self.check_used(name for name in POOLING_OF if getattr(self, name) != getattr(FeatureSettings, name))

    @property
    def image_side(self) -> int:
        """The long side that a picture is needed at. Tiles and small windows need all its detail."""
        if self.tile:
            return FULL_SIZE
        return self.size if self.pooling == "map" else MAX_INPUT_SIZE

    def for_detection(self) -> FeatureSettings:
        """Without what only training needs."""
        return replace(self, flip=False, attention=self.attention and self.pooling != "map")

    def check_used(self, given: Iterable[str]) -> None:
        """Refuse those of these settings that the pooling would ignore."""
        if name := min((name for name in given if not self._uses(name)), default=None):
            raise UserError(
                f"--{name.replace('_', '-')} is a setting of --pooling {POOLING_OF[name]}, not of {self.pooling}.\n"
                "Maps take --size and --tile; crops take --crop-size and --layer."
            )

    def stored(self) -> dict[str, Any]:
        """The settings that shape the features."""
        return {name: value for name, value in vars(self).items() if self._uses(name) and (value or name != "tile")}

    def _uses(self, name: str) -> bool:
        return POOLING_OF.get(name, self.pooling) == self.pooling
