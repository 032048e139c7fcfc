"""The settings that a model file records: how an image becomes its input, and how it was trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wsod.settings.features import FeatureSettings
from wsod.settings.proposals import ProposalSettings
from wsod.settings.training import TrainSettings


@dataclass(frozen=True)
class ModelSettings:
    backbone_id: str
    features: FeatureSettings | None
    proposals: ProposalSettings | None
    """Each is None if it was imported from another tool."""
    train: TrainSettings

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> ModelSettings:
        """From the JSON in a model's header."""
        features, proposals = stored["features"], stored["proposals"]
        return cls(
            stored["backbone_id"],
            None if "imported" in features else FeatureSettings(**features),
            None if "imported" in proposals else ProposalSettings.of(proposals),
            TrainSettings(**stored["train"]),
        )

    @property
    def on_maps(self) -> bool:
        """Whether the model works on feature maps, and not on a vector for each box."""
        return self.features is not None and self.features.pooling == "map"
