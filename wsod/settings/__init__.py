"""Every setting and its default, for the command line and Python alike."""

from dataclasses import dataclass, field

from wsod.settings.linear import DetectSettings, FeatureSettings, ProposalSettings, TrainSettings
from wsod.settings.refined import MaskSettings, RefineSettings

__all__ = [
    "DEFAULT_DEVICE",
    "DEFAULT_PRESET",
    "PRESETS",
    "DetectSettings",
    "FeatureSettings",
    "MaskSettings",
    "ProposalSettings",
    "RefineSettings",
    "RunSettings",
    "TrainSettings",
]

DEFAULT_DEVICE = "auto"


@dataclass(frozen=True)
class RunSettings:
    proposals: ProposalSettings = field(default_factory=ProposalSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    masks: MaskSettings | None = field(default_factory=MaskSettings)
    refine: RefineSettings | None = field(default_factory=RefineSettings)


DEFAULT_PRESET = "default"
PRESETS = {
    "fast": RunSettings(features=FeatureSettings(size=336), masks=MaskSettings(size=256)),
    "default": RunSettings(features=FeatureSettings(flip=True)),
    "best": RunSettings(features=FeatureSettings(flip=True), refine=RefineSettings(epochs=16)),
}
