"""Every setting and its default, for the command line and Python alike."""

from wsod.settings.cluster import SlurmSettings
from wsod.settings.detect import DetectSettings
from wsod.settings.features import FeatureSettings
from wsod.settings.masks import MaskSettings
from wsod.settings.presets import DEFAULT_PRESET, PRESETS, RunSettings
from wsod.settings.prior import PriorSettings
from wsod.settings.proposals import ProposalSettings
from wsod.settings.refine import RefineSettings
from wsod.settings.training import TrainSettings

__all__ = [
    "DEFAULT_DEVICE",
    "DEFAULT_PRESET",
    "PRESETS",
    "DetectSettings",
    "FeatureSettings",
    "MaskSettings",
    "PriorSettings",
    "ProposalSettings",
    "RefineSettings",
    "RunSettings",
    "SlurmSettings",
    "TrainSettings",
]

DEFAULT_DEVICE = "auto"
