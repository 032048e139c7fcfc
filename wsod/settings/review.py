from dataclasses import dataclass

from wsod.errors import UserError


@dataclass(frozen=True)
class ReviewSettings:
    n_images: int = 3
    """Of each class, to put right."""
    n_boxes: int = 20
    """Of each class, to say yes or no to."""
    port: int = 0
    """0 takes any free one."""

    def __post_init__(self) -> None:
        if min(self.n_images, self.n_boxes) < 0:
            raise UserError("--pictures and --sample cannot be negative.\nPass 0 to leave that step out.")
        if not 0 <= self.port < 2**16:
            raise UserError(f"There is no port {self.port}.\nPass one up to 65535, or 0 for any free one.")
