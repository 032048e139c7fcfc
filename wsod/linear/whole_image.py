"""The baseline for classification: a linear SVM on the vector of the whole picture."""

import numpy as np

from wsod.boxes import area, as_boxes
from wsod.linear.lbfgs import Objective
from wsod.linear.scorer import ImageFeatures


def whole_window(image: ImageFeatures) -> dict[str, np.ndarray]:
    """A features record cut down to one window: the picture, or of stored vectors the largest box."""
    if "vectors" in image:
        largest = [area(image["boxes"]).argmax()]
        return {name: image[name][largest] for name in ("boxes", "vectors")}
    return {name: image[name] for name in ("cells", "grids", "sizes")} | {"boxes": as_boxes([0, 0, *image["sizes"]])}


def svm_objective(vectors: np.ndarray, labels: np.ndarray, l2: float) -> Objective:
    """Σ_classes [ mean_i max(0, 1 − y_i (w·x_i + b))² + (λ/2) ‖w‖² ], the mean over the images with y_i ≠ 0.

    vectors: (n_images, n_features). labels: (n_images, n_classes).
    """
    shares = np.abs(labels) / np.maximum(np.count_nonzero(labels, axis=0), 1)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = parameters[:-1], parameters[-1]
        shortfalls = np.maximum(1 - labels * (vectors @ weights.astype(vectors.dtype) + biases), 0)
        slopes = -2 * labels * shares * shortfalls
        value = (shares * shortfalls**2).sum() + l2 / 2 * np.square(weights).sum()
        return float(value), np.vstack([vectors.T @ slopes.astype(vectors.dtype) + l2 * weights, slopes.sum(0)])

    return objective
