"""The structured SVM for detection (after Blaschko and Lampert, 2008): true boxes in, a linear model out."""

from collections.abc import Callable, Sequence

import numpy as np

from wsod.boxes import HIT_IOU, pairwise_iou
from wsod.datasets.model import Objects
from wsod.linear.regions import Regions
from wsod.linear.scorer import LinearScorer
from wsod.linear.window_examples import ImageExample, Present, in_threads, max_constraints
from wsod.networks.devices import one_image_a_core
from wsod.settings.structured import Rescaling, Solver
from wsod.structured import CheckpointStore, LazyExamples, solve
from wsod.structured.solver_log import log_outcome

TOLERANCE = 0.01
"""The duality gap to reach, as a share of the objective."""


def fit_structured(
    regions: Callable[[int], Regions],
    n_features: int,
    proposals: Sequence[np.ndarray],
    truths: Sequence[Objects],
    n_classes: int,
    *,
    solver: Solver,
    rescaling: Rescaling,
    l2: float,
    max_iterations: int,
    tick: Callable[[], object],
    checkpoints: CheckpointStore | None = None,
) -> LinearScorer:
    """An iteration is a pass over the images, and `tick` follows each."""
    with one_image_a_core():
        solution = solve(
            detection_problem(regions, n_features, proposals, truths, n_classes),
            l2,
            solver=solver,
            rescaling=rescaling,
            tolerance=TOLERANCE,
            max_passes=max_iterations,
            max_constraints=max_constraints(len(truths)),
            checkpoints=checkpoints,
            each=in_threads,
            tick=tick,
        )
    if solution.mistakes is None:
        figures = f"objective {solution.objective:.5f}, duality gap {solution.gap:.5f}"
    else:
        figures = f"{solution.mistakes} updates, mean loss {solution.objective:.5f} in the last pass"
    log_outcome(f"The {solver} solver", solution.converged, f"{solution.passes} passes; {figures}")
    return LinearScorer.of(solution.weights.T)


def detection_problem(
    regions: Callable[[int], Regions],
    n_features: int,
    proposals: Sequence[np.ndarray],
    truths: Sequence[Objects],
    n_classes: int,
) -> LazyExamples:
    """Each object is stood for by its best proposal. One that no proposal hits is treated as difficult.

    A class that would have no object left keeps those that its proposals fit nearly best.
    """
    reach = np.zeros(n_classes)
    for boxes, truth in zip(proposals, truths, strict=True):
        counted = (truth.classes >= 0) & ~truth.difficult
        np.maximum.at(reach, truth.classes[counted], pairwise_iou(truth.boxes[counted], boxes).max(1))
    floors = np.where(reach >= HIT_IOU, HIT_IOU, np.maximum(reach / 2, 1e-6))
    targets = [_targets(boxes, truth, floors) for boxes, truth in zip(proposals, truths, strict=True)]
    return LazyExamples(lambda i: ImageExample(i, regions(i), n_features, *targets[i]), len(targets))


def _targets(boxes: np.ndarray, truth: Objects, floors: np.ndarray) -> tuple[dict[int, Present], np.ndarray]:
    """The classes present, and which are absent. A class with only difficult objects is neither."""
    present, absent = {}, np.ones(len(floors), bool)
    for column in np.unique(truth.classes[truth.classes >= 0]).tolist():
        absent[column], of_class = False, truth.classes == column
        overlaps = pairwise_iou(truth.boxes[of_class], boxes)
        best = overlaps.max(1)
        if (usable := ~truth.difficult[of_class] & (best >= floors[column])).any():
            # IoU counts against the best that a proposal reaches, so that the truth has no loss.
            losses = 1 - (overlaps[usable] / best[usable, None]).max(0)
            losses[(overlaps[~usable] >= HIT_IOU).any(0)] = 0
            present[column] = Present(overlaps[usable].argmax(1), losses)
    return present, absent
