"""Settings of `masks`."""

from dataclasses import dataclass

from wsod.settings.checks import require


@dataclass(frozen=True)
class MaskSettings:
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    size: int = 512
    """The side of its square input, in pixels."""

    def __post_init__(self) -> None:
        require(self.size in (256, 512, 768, 1024), "size", self.size, "256, 512, 768 or 1024")
