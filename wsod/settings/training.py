"""Settings of `train`, and which of them each method uses."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from wsod.errors import UserError
from wsod.settings.checks import require, require_choice
from wsod.settings.structured import DEFAULT_RESCALING, DEFAULT_SOLVER, LATENT_L2, STRUCTURED_L2, Rescaling, Solver

Method = Literal["soft-latent", "latent", "structured", "whole-image"]
Margin = Literal["unit", "balanced"]

DEFAULT_L2: dict[Method, float] = {
    "soft-latent": 6e-5,
    "latent": LATENT_L2,
    "structured": STRUCTURED_L2,
    "whole-image": 1e-4,
}
"""For the most images of L2_IMAGES, which is the size of VOC2007 trainval."""
L2_IMAGES = 100, 5011
"""The default λ grows as the images get fewer, within this range. Beyond it, nothing was measured."""
L2_GROWTH: dict[Method, float] = {"soft-latent": 0.75, "latent": 0.5, "structured": 0.5, "whole-image": 0.5}
"""The power of that growth."""
DEFAULT_SYMMETRY = 5.0
"""With `flip`, which is on where the features have mirror images."""
MAP_INSETS = 0.0, 0.2
"""On a map the whole image has no ring, so a start there often gets stuck. Its middle misses objects at the edge."""

ONLY_FOR: dict[str, Method] = {
    "beta": "soft-latent",
    "margin": "soft-latent",
    "flip": "soft-latent",
    "symmetry": "soft-latent",
    "exclusion": "soft-latent",
    "solver": "structured",
    "rescaling": "structured",
}
"""The other settings apply to every method."""


@dataclass(frozen=True)
class TrainSettings:
    """None stands for the default of the method, given the features and the number of images."""

    method: Method = "soft-latent"
    l2: float | None = None
    beta: float = 1.5
    margin: Margin = "unit"
    flip: bool | None = None
    symmetry: float | None = None
    exclusion: float = 1.0
    solver: Solver = DEFAULT_SOLVER
    rescaling: Rescaling = DEFAULT_RESCALING
    max_iterations: int = 300
    class_maps: bool = True
    """Whether to fit them too, where the features are maps."""
    cell_l2: float = 3e-5
    """λ of the class maps."""

    def __post_init__(self) -> None:
        require_choice("method", self.method, Method)
        for name in ("l2", "cell_l2", "symmetry", "exclusion"):
            value = getattr(self, name)
            require(value is None or 0 <= value < math.inf, name.replace("_", "-"), value, "0 or more")
        require(0 < self.beta < math.inf, "beta", self.beta, "above 0")
        require_choice("margin", self.margin, Margin)
        require_choice("solver", self.solver, Solver)
        require_choice("rescaling", self.rescaling, Rescaling)
        require(self.max_iterations >= 1, "max-iterations", self.max_iterations, "at least 1")
        self.check_used(field.name for field in fields(self) if getattr(self, field.name) != field.default)

    @property
    def penalty(self) -> float:
        """λ. Until `for_images` settles it, the default is that of a large set."""
        return DEFAULT_L2[self.method] if self.l2 is None else self.l2

    @property
    def uses_mirrors(self) -> bool:
        return bool(self.flip or self.symmetry)

    def insets(self, held: Container[str]) -> tuple[float, ...]:
        """Where each class's fits start, on features with these fields: the share cut from each side of the image."""
        return MAP_INSETS if self.method == "latent" and "cells" in held else (0.0,)

    def check_used(self, given: Iterable[str]) -> None:
        """Refuse those of these settings that the method would ignore."""
        for name in given:
            if not self._uses(name):
                raise UserError(
                    f"--{name} is a setting of --method {ONLY_FOR[name]}, not of {self.method}.\n"
                    "Leave it out, or change the method."
                )

    def for_features(self, path: Path, held: Container[str]) -> TrainSettings:
        """With the defaults settled for a features file that holds these fields."""
        mirrors = "mirror_cells" in held or "mirror_vectors" in held
        if self.uses_mirrors and not mirrors:
            raise UserError(
                f"{'--symmetry' if self.symmetry else '--flip'} needs mirror images, and {path} has none.\n"
                "Make the features with `wsod features --flip`, or leave the option out."
            )
        settled = replace(self, class_maps=self.class_maps and "cells" in held)
        if not self._uses("flip"):
            return settled
        flip = mirrors if self.flip is None else self.flip
        symmetry = (DEFAULT_SYMMETRY if flip else 0.0) if self.symmetry is None else self.symmetry
        return replace(settled, flip=flip, symmetry=symmetry)

    def for_images(self, count: int) -> TrainSettings:
        """With λ settled for this many training images. A few are easily told apart by chance, so they need more."""
        if self.l2 is not None:
            return self
        fewest, most = L2_IMAGES
        growth = (most / min(max(count, fewest), most)) ** L2_GROWTH[self.method]
        return replace(self, l2=float(f"{DEFAULT_L2[self.method] * growth:.3g}"))  # the same on every machine

    def stored(self) -> dict[str, Any]:
        """The settings that shape the model."""
        return {name: value for name, value in vars(self).items() if self._uses(name)}

    def _uses(self, name: str) -> bool:
        return ONLY_FOR.get(name, self.method) == self.method
