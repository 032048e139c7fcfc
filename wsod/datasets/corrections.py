"""What people said about pictures, in `review` or through `--boxes`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from wsod.datasets.model import Box, Instance


class Judgement(NamedTuple):
    """A yes or no to one of the machine's boxes."""

    name: str
    box: Box
    accepted: bool


@dataclass(frozen=True)
class Correction:
    image: str
    """The picture's path when this was said. Only messages use it."""
    instances: tuple[Instance, ...] | None = None
    """The boxes that a person drew or accepted, in pixels. None if nobody has boxed the picture."""
    source: Literal["review", "boxes"] = "review"
    """Of `instances`. After `review`, a class with no box is absent. After `--boxes`, it keeps its tag."""
    judgements: tuple[Judgement, ...] = ()


Corrections = Mapping[str, Correction]
"""By the digest of the picture's bytes."""
