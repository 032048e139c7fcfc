"""Learn to put boxes on objects from image-level tags alone.

model = wsod.load_model("out/model.h5")
model.detect("photo.jpg")

Each name is imported when it is first used, so `import wsod` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Detection": "detectors.result",
    "Result": "detectors.result",
    "Model": "detectors.model",
    "load_model": "detectors.model",
    "UserError": "errors",
    "read_dataset": "datasets",
    "read_video": "datasets.video",
    "make_proposals": "stages.proposals",
    "make_features": "stages.features",
    "train": "stages.train",
    "make_prior": "stages.prior",
    "make_masks": "stages.masks",
    "refine": "stages.refine",
    "detect": "stages.detect",
    "draw": "stages.draw",
    "export_model": "stages.export_model",
    "evaluate": "stages.evaluate",
    "export": "stages.export",
    "make_report": "stages.report",
    "import_file": "stages.imports",
    "run": "pipeline.run",
    "download": "stages.download",
}

if TYPE_CHECKING:
    from wsod.datasets import read_dataset as read_dataset
    from wsod.datasets.video import read_video as read_video
    from wsod.detectors.model import Model as Model
    from wsod.detectors.model import load_model as load_model
    from wsod.detectors.result import Detection as Detection
    from wsod.detectors.result import Result as Result
    from wsod.errors import UserError as UserError
    from wsod.pipeline.run import run as run
    from wsod.stages.detect import detect as detect
    from wsod.stages.download import download as download
    from wsod.stages.draw import draw as draw
    from wsod.stages.evaluate import evaluate as evaluate
    from wsod.stages.export import export as export
    from wsod.stages.export_model import export_model as export_model
    from wsod.stages.features import make_features as make_features
    from wsod.stages.imports import import_file as import_file
    from wsod.stages.masks import make_masks as make_masks
    from wsod.stages.prior import make_prior as make_prior
    from wsod.stages.proposals import make_proposals as make_proposals
    from wsod.stages.refine import refine as refine
    from wsod.stages.report import make_report as make_report
    from wsod.stages.train import train as train
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'wsod' has no attribute {name!r}")
        found = getattr(import_module(f"wsod.{_HOMES[name]}"), name)
        if not isinstance(found, type):
            found = import_module("wsod.arguments").taking_strings(found)
            found.__module__ = __name__  # where pickle must look for it
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
