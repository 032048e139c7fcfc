"""Label Studio tasks with predictions, and the labelling config that goes with them."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wsod.datasets.model import Box
from wsod.datasets.names import as_xml_text
from wsod.datasets.writers.content import Content

IMAGE, CONTROL = "image", "label"


def tasks(content: Content, url_prefix: str) -> list[dict[str, Any]]:
    classes = content.detections.classes
    return [
        {
            "data": {IMAGE: url_prefix + quote(os.fsencode(path))},
            "predictions": [
                {
                    "model_version": "wsod",
                    "score": min((score for _, score, _ in found), default=0.0),
                    "result": [
                        _region(f"box{index}", classes[column], score, box, size)
                        for index, (column, score, box) in enumerate(found, 1)
                    ],
                }
            ],
        }
        for path, size, found in content.pictures()
    ]


def labelling_config(classes: Sequence[str]) -> str:
    view = Element("View")
    SubElement(view, "Image", name=IMAGE, value=f"${IMAGE}")
    labels = SubElement(view, "RectangleLabels", name=CONTROL, toName=IMAGE)
    for name in classes:
        SubElement(labels, "Label", value=as_xml_text(name))
    indent(view)
    return tostring(view, "unicode")


def _region(key: str, name: str, score: float, box: Box, size: tuple[int, int]) -> dict[str, Any]:
    x0, y0, x1, y1 = (100 * side / whole for side, whole in zip(box, size * 2, strict=True))
    value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    return {
        "id": key,
        "type": "rectanglelabels",
        "from_name": CONTROL,
        "to_name": IMAGE,
        "original_width": size[0],
        "original_height": size[1],
        "image_rotation": 0,
        "score": score,
        "value": {**value, "rectanglelabels": [as_xml_text(name)]},
    }
