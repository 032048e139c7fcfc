"""How far each cue can be trusted for each class, as the tags and the other cues show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wsod.pseudo_boxes.cues import Cues

KNOWN_LOGIT = -2.5
"""The box prior gives about this much or more to the things that it knows by name."""


@dataclass(frozen=True)
class Trust:
    """Of one class."""

    has_negatives: bool
    telling: float
    """From 0 to 1: how well the name alone tells the class's images from the others."""
    known: float
    """From 0 to 1: how strongly the prior answers to the name in the class's images."""
    agreement: float
    """The mean IoU of the map's boxes with the prior's best box."""
    objectness: float
    """How nearly the map's boxes are as much objects as the best box on the map. It is 0 or less."""

    @classmethod
    def of(cls, peaks: np.ndarray, labels: np.ndarray, agreements: Sequence[tuple[float, float]]) -> Trust:
        """peaks and labels: (n_images,), the name's best logit and the tag."""
        present, absent = peaks[labels > 0] if 1 in labels else peaks, np.sort(peaks[labels < 0])
        ranked_right = np.searchsorted(absent, present).mean() / len(absent) if len(absent) else 1
        telling, known = np.clip((ranked_right - 0.5) / 0.4, 0, 1), expit(np.median(present) - KNOWN_LOGIT)
        return cls(len(absent) > 0, float(telling), float(known), *np.mean(agreements or [(0, 0)], axis=0))

    def weigh(self, cues: Cues) -> Cues:
        """The box cues, and their products with this class's trust. With no negatives, the map says nothing."""
        named, ones = self.telling * self.known, np.ones_like(cues["name"])
        # Where the prior knows the name and the map disagrees, the map has mostly found a crowd or the surroundings.
        disputed = self.known * (1 - self.agreement * self.has_negatives)
        weighed = cues | {
            "known name": named * cues["name"],
            "name over nouns": named * cues["name over nouns"],
            "objectness beside a known name": named * cues["objectness"],
            "name is telling": self.telling * ones,
            "name is known": named * ones,
            "map: agreeing masks' IoU": self.agreement * cues["map: masks' IoU"],
            "map: agreeing cells' IoU": self.agreement * cues["map: cells' IoU"],
            "map: object-like masks' IoU": self.objectness * cues["map: masks' IoU"],
            "map: agreement": self.agreement * ones,
            "name is disputed": disputed * ones,
            "disputed name": disputed * cues["name"],
            "disputed objectness": disputed * cues["objectness"],
            "map: disputed share": disputed * cues["map: share"],
            "map: disputed ring share": disputed * cues["map: ring share"],
        }
        return {name: values * (self.has_negatives or not name.startswith("map: ")) for name, values in weighed.items()}


def agreement(cues: Cues) -> tuple[float, float]:
    """One bag's part in `Trust.agreement` and `Trust.objectness`, from its box cues."""
    objectness, overlaps = cues["objectness"] / 2, cues["map: masks' IoU"]
    best = (objectness + cues["name"] / 2 + 6 * cues["map: height"] - 2 * cues["map: ring height"]).argmax()
    on_map = objectness[cues["map: peak"] > 0.6].max(initial=-4)
    return float(overlaps[best]), float(min((objectness - on_map + 3 * (overlaps - 1)).max(), 0))
