"""Refuse a model and features that do not belong together, and tell which images a model was trained on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Catalogue, Records
from wsod.errors import UserError
from wsod.networks.weights import same_weights


def check_features(model: StoredModel, features: Records) -> None:
    def shaping(header: Header) -> dict[str, Any]:
        given = header.settings["features"]
        return {name: given[name] for name in given.keys() - {"backbone", "flip", "attention", "details", "imported"}}

    def described(header: Header) -> str:
        given = header.settings["features"]
        if "imported" in given:
            return header.settings["backbone_id"].replace(":", " vectors of length ")
        return " ".join(
            f"--{key.replace('_', '-')} {value}"
            for key, value in given.items()
            if value and key not in ("flip", "attention", "details")
        )

    backbones = model.header.settings["backbone_id"], features.header.settings["backbone_id"]
    if shaping(model.header) != shaping(features.header) or not same_weights(*backbones):
        command = "wsod import" if model.settings.features is None else "wsod features"
        raise UserError(
            f"{model.path} was trained on other features than {features.path} holds ({described(features.header)}).\n"
            f"Run `{command}` with the model's own weights and settings: {described(model.header)}."
        )
    if model.uses_details and "details" not in features.arrays:
        raise UserError(
            f"{model.path} uses the backbone's earlier blocks, which {features.path} does not hold.\n"
            "Run `wsod features` again, without --no-details."
        )


def check_class_maps(model: StoredModel) -> None:
    """`masks` and `refine` start from the class maps."""
    if "cells" not in model.groups:
        check_feature_maps(model, "Refinement")
        raise UserError(f"{model.path} has no class maps.\nTrain it again without --no-class-maps.")


def check_feature_maps(model: StoredModel, work: str) -> None:
    if not model.settings.on_maps:
        raise UserError(
            f"{work} needs feature maps, but {model.path} was trained on a vector for each box.\n"
            "Train on features made with --pooling map."
        )


def training_group(catalogue: Catalogue, rows: Sequence[int]) -> dict[str, dict[str, np.ndarray]]:
    """The group in which a model keeps the digests of its training images: these `rows` of the catalogue."""
    return {"training": {"digests": np.unique(np.array([catalogue.digests[row] for row in rows], "S32"))}}


def trained_on(model: StoredModel, digests: Sequence[str]) -> np.ndarray:
    """(n_images,) bool: which of these images the model is known to have been trained on."""
    known = model.groups.get("training", {}).get("digests", np.empty(0, "S32"))
    return np.isin(np.array(digests, "S32"), known)
