"""Every setting and its default, for the command line and Python alike."""

from wsod.settings.cluster import SlurmSettings
from wsod.settings.pictures import DetectSettings, FeatureSettings, ProposalSettings
from wsod.settings.presets import DEFAULT_PRESET, PRESETS, RunSettings
from wsod.settings.refined import MaskSettings, RefineSettings
from wsod.settings.training import TrainSettings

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
    "SlurmSettings",
    "TrainSettings",
]

DEFAULT_DEVICE = "auto"
