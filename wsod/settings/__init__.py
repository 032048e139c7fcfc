"""Every setting and its default, for the command line and Python alike."""

from wsod.settings.cluster import SlurmSettings
from wsod.settings.detect import DetectSettings, DrawSettings
from wsod.settings.export import ExportSettings
from wsod.settings.features import FeatureSettings
from wsod.settings.imports import ImportSettings
from wsod.settings.masks import MaskSettings
from wsod.settings.model import ModelSettings
from wsod.settings.presets import DEFAULT_PRESET, PRESETS, RunSettings
from wsod.settings.prior import PriorSettings
from wsod.settings.proposals import ProposalSettings
from wsod.settings.refine import RefineSettings
from wsod.settings.review import ReviewSettings
from wsod.settings.training import TrainSettings

__all__ = [
    "DEFAULT_DEVICE",
    "DEFAULT_PRESET",
    "PRESETS",
    "DetectSettings",
    "DrawSettings",
    "ExportSettings",
    "FeatureSettings",
    "ImportSettings",
    "MaskSettings",
    "ModelSettings",
    "PriorSettings",
    "ProposalSettings",
    "RefineSettings",
    "ReviewSettings",
    "RunSettings",
    "SlurmSettings",
    "TrainSettings",
]

DEFAULT_DEVICE = "auto"
