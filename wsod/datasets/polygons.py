"""From an object's mask to its polygons."""

import cv2
import numpy as np

from wsod.datasets.model import Box

SPECK = 0.02
"""A part with less than this share of the largest part's area is dropped."""
TOLERANCE = 0.004
"""How far a polygon may stray from the mask's edge, as a share of the box's diagonal."""


def polygons_of(mask: np.ndarray, box: Box) -> list[np.ndarray]:
    """The outer edges of a bool mask (height, width) inside `box`, each (n_points, 2), largest first.

    Holes are filled, as polygons in COCO and YOLO cannot have any. An empty mask gives the box itself.
    """
    start, end = np.array(box[:2]), np.array(box[2:])
    (left, top), (right, bottom) = np.floor(start).astype(int).clip(min=0), np.ceil(end).astype(int)
    # OpenCV traces the centres of pixels. Grown by one to the right and below, those are the mask's pixel corners.
    inside = np.pad(mask[top:bottom, left:right], ((0, 1), (0, 1))).astype(np.uint8)
    grown = cv2.dilate(inside, np.ones((2, 2), np.uint8))
    contours = sorted(cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)[::-1]
    tolerance = TOLERANCE * float(np.linalg.norm(end - start))
    polygons = [
        cv2.approxPolyDP(contour, tolerance, True)[:, 0]
        for contour in contours
        if cv2.contourArea(contour) >= SPECK * cv2.contourArea(contours[0])
    ]
    kept = [np.clip(polygon + np.array([left, top], float), start, end) for polygon in polygons if len(polygon) >= 3]
    return kept or [np.array(box, float)[[[0, 1], [2, 1], [2, 3], [0, 3]]]]
