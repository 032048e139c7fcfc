"""Label Studio tasks with predictions, and the labelling config that goes with them."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wsod.datasets.names import as_xml_text
from wsod.datasets.results import MACHINE
from wsod.datasets.writers.content import Content, ExportedBox, ExportedImage

IMAGE, CONTROL = "image", "label"
LOCAL_FILES = "/data/local-files/?d="


def tasks(content: Content, url_prefix: str | None) -> list[dict[str, Any]]:
    """An image that a person boxed comes as an annotation, and any other as a prediction.

    Label Studio serves only folders below its document root, so by default a URL starts with the images' folder.
    """
    if url_prefix is None:
        url_prefix = LOCAL_FILES + quote(os.fsencode(content.root.resolve().name)) + "/"
    return [
        {"data": {IMAGE: url_prefix + quote(os.fsencode(image.path))}, **_answer(image, content.detections.classes)}
        for image in content.images()
    ]


def serving_advice(root: Path) -> str:
    """How to make Label Studio show the images in `root` at the default URLs."""
    return (
        "To see the pictures, start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(root.resolve().parent))}. Then give the project a "
        f"source storage of the type Local files with the path {root.resolve()}, and do not sync it."
    )


def labelling_config(classes: Sequence[str]) -> str:
    view = Element("View")
    SubElement(view, "Image", name=IMAGE, value=f"${IMAGE}")
    labels = SubElement(view, "RectangleLabels", name=CONTROL, toName=IMAGE)
    for name in classes:
        SubElement(labels, "Label", value=as_xml_text(name))
    indent(view)
    return tostring(view, "unicode")


def _answer(image: ExportedImage, classes: Sequence[str]) -> dict[str, Any]:
    regions = [
        _region(f"box{key}", classes[found.column], found, image.size) for key, found in enumerate(image.boxes, 1)
    ]
    if image.by_person:
        return {"annotations": [{"result": regions}]}
    score = min((found.score for found in image.boxes), default=0.0)
    return {"predictions": [{"model_version": MACHINE, "score": score, "result": regions}]}


def _region(key: str, name: str, found: ExportedBox, size: tuple[int, int]) -> dict[str, Any]:
    x0, y0, x1, y1 = (100 * side / whole for side, whole in zip(found.box, size * 2, strict=True))
    value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    return {
        "id": key,
        "type": "rectanglelabels",
        "from_name": CONTROL,
        "to_name": IMAGE,
        "original_width": size[0],
        "original_height": size[1],
        "image_rotation": 0,
        **({"origin": "manual"} if found.by_person else {"score": found.score}),
        "value": {**value, "rectanglelabels": [as_xml_text(name)]},
    }
