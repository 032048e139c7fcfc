"""Fetch a run's weights, after which nothing needs the network."""

from pathlib import Path

from wsod.networks.weights import backbone_folder, detector_folder, segmenter_folder
from wsod.settings import DEFAULT_PRESET, PRESETS, RunSettings


def download(settings: RunSettings = PRESETS[DEFAULT_PRESET]) -> dict[str, Path]:
    """Returns each model's folder. What is cached or local is not fetched again."""
    described = [settings.features, *(settings.head_features if settings.refine else ())]
    folders = {features.backbone: backbone_folder(features.backbone) for features in described}
    if settings.masks and settings.refine:
        folders[settings.masks.segmenter] = segmenter_folder(settings.masks.segmenter)
    if settings.prior and settings.uses_prior:
        folders[settings.prior.detector] = detector_folder(settings.prior.detector)
    return folders
