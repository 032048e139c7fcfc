"""Readers of the proposals and region features that other tools wrote."""

from contextlib import AbstractContextManager
from pathlib import Path

from wsod.datasets.imports import detectron, matlab, npz
from wsod.datasets.imports.model import Imported
from wsod.errors import UserError
from wsod.settings.imports import ImportFormat

READERS = {
    "fast-rcnn": matlab.read_proposals,
    "wsddn": matlab.read_proposals,
    "detectron": detectron.read_proposals,
    "detectron2": detectron.read_proposals,
    "npz": npz.read_features,
    "feat-train": matlab.read_features,
}


def open_import(path: Path, form: ImportFormat) -> AbstractContextManager[Imported]:
    if not (path.is_file() or (path.is_dir() and form == "npz")):
        raise UserError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.\nPass the file to import.")
    return READERS[form](path)
