"""An exported model at work, through ONNX Runtime alone."""

import json
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.records import Record
from wsod.boxes import rescale
from wsod.datasets.images import LoadedImage
from wsod.detectors.selection import Classes, detection_record
from wsod.errors import UserError
from wsod.runtime.quiet_onnx import onnxruntime
from wsod.runtime.threads import core_count
from wsod.settings import DetectSettings

FORMAT_VERSION = 1
REMEDY = "Pass a file that `wsod export MODEL --format onnx` wrote."


def replaceable_constants(settings: DetectSettings, keep_all: bool) -> dict[str, np.ndarray]:
    """The graph's settings by name. With `keep_all`, boxes below their class's threshold come out too."""
    constants: dict[str, np.ndarray] = {
        "top": np.array([settings.most_boxes()], np.int64),
        "nms": np.array([settings.nms], np.float32),
        "keep_all": np.array([keep_all]),
    }
    return constants | ({"size": np.array([settings.size], np.float64)} if settings.size else {})


class OnnxModel:
    """It has the `path`, `header`, `digest`, `threshold` and `thresholds` of a `StoredModel`.

    The session is made with the size, `top` and `nms` of `settings`, and gives the unsure boxes too.
    """

    def __init__(self, path: Path, settings: DetectSettings) -> None:
        if not path.is_file():
            raise UserError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.\n{REMEDY}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count()
        options.log_severity_level = 4  # failures come as exceptions
        # Several images share the threads, so one that waits must leave its core to the others.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The session reads these arrays in place, for as long as it lives.
        self._constants = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(value)
            for name, value in replaceable_constants(settings, keep_all=True).items()
        }
        for name, value in self._constants.items():
            options.add_initializer(name, value)
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            raise UserError(f"{path} is damaged, cut short or not an ONNX model.\n{REMEDY}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "wsod_format" not in metadata:
            raise UserError(f"{path} is an ONNX model that wsod did not export.\n{REMEDY}")
        if int(metadata["wsod_format"]) > FORMAT_VERSION:
            raise UserError(f"{path} has the newer format {metadata['wsod_format']}.\nUpgrade wsod.")
        self.path, self.digest = path, metadata["digest"]
        self.header = Header("model", {}, classes=json.loads(metadata["classes"]))
        self.threshold, self.thresholds = float(metadata["threshold"]), np.array(json.loads(metadata["thresholds"]))
        self.size, self.tile = int(metadata["size"]), int(metadata["tile"])

    def find(self, image: LoadedImage, classes: Classes) -> Record:
        """The image's detections record, with the boxes of `classes`."""
        boxes, scores, labels = self._session.run(["boxes", "scores", "labels"], {"image": np.asarray(image.image)})
        scores, class_scores = scores.astype(np.float64), np.zeros(len(self.thresholds))
        np.maximum.at(class_scores, labels, scores)
        rows = np.argsort(labels, kind="stable")
        rows = rows if classes is None else rows[np.isin(labels[rows], classes)]
        boxes = rescale(boxes[rows], image.image.size, image.size)
        return detection_record(image.size, boxes, scores[rows], labels[rows], class_scores)
