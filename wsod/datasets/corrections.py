"""What people said about pictures, in `review` or through `--boxes`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from wsod.datasets.model import Box, Instance, class_key

Source = Literal["review", "boxes", "edited export"]


class Judgement(NamedTuple):
    """A yes or no to one of the machine's boxes."""

    name: str
    box: Box
    accepted: bool
    sampled: bool = False
    """Whether the box was drawn at random from its class's boxes. Only those estimate the precision."""
    model: str = ""
    """The digest of the model that made the box: `inputs["model"]` in the header of its detections."""


@dataclass(frozen=True)
class Correction:
    image: str
    """The picture's path when this was said. Only messages use it."""
    instances: tuple[Instance, ...] | None = None
    """The boxes that a person drew or accepted, in pixels. None if nobody has boxed the picture."""
    source: Source = "review"
    """Of `instances`. An "edited export" came through `--boxes`, from a file that began as wsod's own boxes."""
    judgements: tuple[Judgement, ...] = ()
    """Oldest first."""
    imported: str = ""
    """Stands for what `--boxes` last gave for the picture, so that the same file does not undo a later answer."""

    @property
    def complete(self) -> bool:
        """Whether a class with no box is absent. In a file of the user's own boxes, such a class keeps its tag."""
        return self.instances is not None and self.source != "boxes"

    @property
    def present(self) -> set[str]:
        """The keys of the classes that a person saw in the picture. Complete boxes outweigh a yes."""
        accepted = [] if self.complete else [judgement.name for judgement in self.judgements if judgement.accepted]
        return {class_key(name) for name in (*accepted, *(instance.name for instance in self.instances or ()))}


Corrections = Mapping[str, Correction]
"""By the digest of the picture's bytes."""


def corrected_labels(
    labels: np.ndarray, classes: Sequence[str], digests: Sequence[str], corrections: Corrections
) -> np.ndarray:
    """The tags after people's corrections, which win over them.

    labels: (n_images, n_classes) of 1, −1 and 0, for the pictures with these `digests`. Returns the same shape.
    """
    corrected, keys = labels.copy(), [class_key(name) for name in classes]
    for row, digest in enumerate(digests):
        if correction := corrections.get(digest):
            if correction.instances is not None:
                corrected[row, correction.complete | (labels[row] <= 0)] = -1
            present = correction.present
            corrected[row, [key in present for key in keys]] = 1
    return corrected
