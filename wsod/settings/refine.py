"""Settings of `refine`."""

from dataclasses import dataclass

from wsod.settings.checks import require


@dataclass(frozen=True)
class RefineSettings:
    epochs: int = 8
    width: int = 96
    """The head's channels."""
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.epochs >= 1, "epochs", self.epochs, "at least 1")
        require(8 <= self.width <= 1024, "width", self.width, "from 8 to 1024")
        require(0 <= self.seed < 2**32, "seed", self.seed, "from 0 to 2^32 − 1")
