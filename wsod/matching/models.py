"""Refuse a model and features that do not belong together."""

from typing import Any

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Records
from wsod.errors import UserError


def check_features(model: StoredModel, features: Records) -> None:
    def shaping(header: Header) -> tuple[str, dict[str, Any]]:
        own = header.settings["features"]
        return header.settings["backbone_id"], {
            name: own[name] for name in own.keys() - {"backbone", "flip", "attention", "imported"}
        }

    def described(header: Header) -> str:
        own = header.settings["features"]
        if "imported" in own:
            return header.settings["backbone_id"].replace(":", " vectors of length ")
        return " ".join(
            f"--{key.replace('_', '-')} {value}"
            for key, value in own.items()
            if value and key not in ("flip", "attention")
        )

    if shaping(model.header) != shaping(features.header):
        command = "wsod import" if model.settings.features is None else "wsod features"
        raise UserError(
            f"{model.path} was trained on other features than {features.path} holds ({described(features.header)}).\n"
            f"Run `{command}` with the model's own weights and settings: {described(model.header)}."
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
