"""Write a model as one ONNX file, which needs nothing of wsod."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from wsod.artifacts.files import digest
from wsod.artifacts.models import read_model
from wsod.artifacts.outputs import claim_file, new_file
from wsod.datasets.images import as_loaded
from wsod.detectors.loading import features_of, is_onnx
from wsod.detectors.onnx_model import FORMAT_VERSION, OnnxModel
from wsod.errors import UserError
from wsod.runtime.progress import log
from wsod.settings import DetectSettings

FILE_START = r"\x08[\s\S]\x12\x04wsod"
"""An ONNX file begins with its IR version and its producer's name."""


def export_model(
    model: Path, output: Path, *, min_score: float | None = None, int8: bool = False, backbone: str | None = None
) -> Path:
    """Export a refined model with its backbone, resizing, NMS and thresholds. Returns `output`.

    model: the model.h5 that `run` or `refine` wrote.
    output: the .onnx file. It replaces only an earlier export.
    min_score: takes the place of the classes' thresholds.
    int8: store the weights in 8 bits.
    backbone: where the model's backbone is now, if it was a local folder that has moved.
    """
    if not is_onnx(output):
        raise UserError(f"{output} is no name for an ONNX model.\nPass one that ends in .onnx.")
    stored = read_model(model)
    if not stored.refined:
        raise UserError(
            f"{model} is a linear model. It scores proposals, and the search for those has no ONNX form.\n"
            "Export the model.h5 that `wsod refine` writes, or `wsod run` without --no-refine."
        )
    features = features_of(stored, backbone)
    claim_file(output, FILE_START, "an ONNX model")
    log.info("Exporting %s, which can take a minute.", model)

    import onnx
    import torch

    from wsod.detectors.onnx_ends import Ends, add_ends
    from wsod.detectors.onnx_network import ExportFailure, store_in_8_bits, traced_network
    from wsod.detectors.refined import HeadDetector
    from wsod.head.network import Head
    from wsod.networks.backbone import Backbone

    network = Backbone(features.backbone, features.size, torch.device("cpu"), details=features.details, plain=True)
    try:
        exported = traced_network(network, Head.of(stored.groups["head"]))
    except ExportFailure as error:
        raise _refusal(model, features.backbone, str(error)) from error
    if int8:
        store_in_8_bits(exported.graph)
    thresholds = stored.thresholds if min_score is None else np.full(len(stored.thresholds), min_score)
    add_ends(
        exported.graph, Ends(features.size, network.stride, network.fixed_size, thresholds, HeadDetector.min_score)
    )
    exported.producer_name, exported.producer_version = "wsod", ""
    metadata = {
        "wsod_format": FORMAT_VERSION,
        "classes": stored.header.classes,
        "thresholds": thresholds.tolist(),
        "threshold": stored.threshold if min_score is None else min_score,
        "size": features.size,
        "tile": features.tile,
    }
    texts = {name: json.dumps(value) for name, value in metadata.items()}
    onnx.helper.set_model_props(exported, texts | {"digest": digest(stored.digest, "onnx", int8, min_score)})
    with new_file(output) as temporary:
        temporary.write_bytes(exported.SerializeToString())
        try:
            OnnxModel(temporary, DetectSettings()).find(as_loaded(Image.new("RGB", (40, 30))), None)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise _refusal(model, features.backbone, "ONNX Runtime fails on the finished graph") from error
    log.info("Wrote %s: %.0f MB.", output, output.stat().st_size / 1e6)
    if features.tile:
        log.info(
            "The model works on tiles of %d pixels. `wsod detect` cuts them; other programs must do so themselves.",
            features.tile,
        )
    return output


def _refusal(model: Path, backbone: str, reason: str) -> UserError:
    return UserError(
        f"{model} cannot be exported with its backbone {backbone} ({reason}).\n"
        "Detect with the .h5 file, or train with the default backbone."
    )
