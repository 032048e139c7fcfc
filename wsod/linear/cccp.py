"""The max-margin latent SVM, by the concave-convex procedure (CCCP; Yu and Joachims, 2009).

Σ_classes [ mean_i max(0, 1 − y_i max_h (w·φ(x_i, h) + b)) + (λ/2) (‖w‖² + b²) ]. Fixing the window of each
positive gives a convex upper bound, whose constraints on the negatives are their hardest windows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from wsod.boxes import area, pairwise_iou
from wsod.linear.regions import Regions
from wsod.linear.scorer import LinearScorer
from wsod.linear.window_examples import ImageExample, Present, in_threads, max_constraints, window_scores
from wsod.networks.devices import one_image_a_core
from wsod.structured import CheckpointStore, LazyExamples
from wsod.structured.cutting_plane import frank_wolfe
from wsod.structured.oracle import Oracle, penalty
from wsod.structured.solver_log import log_outcome
from wsod.structured.solvers import require_l2
from wsod.structured.working_sets import WorkingSets

TOLERANCE = 0.01
"""Of the objective: the duality gap of each convex step, and the least gain for which another round is run."""


@dataclass(frozen=True)
class Round:
    number: int
    """From 1."""
    weights: np.ndarray
    """(n_classes, n_features + 1), biases last."""
    objectives: np.ndarray
    """(n_classes,)"""
    passes: int
    """Over the images, since the start."""
    converged: bool


def fit_latent(
    regions: Callable[[int], Regions],
    n_features: int,
    proposals: Sequence[np.ndarray],
    labels: np.ndarray,
    *,
    l2: float,
    max_iterations: int,
    tick: Callable[[], object],
    checkpoints: CheckpointStore | None = None,
    insets: Sequence[float] = (0.0,),
) -> LinearScorer:
    """An iteration is a pass over the images, and `tick` follows each.

    Each class is fitted from the `first_window` of each of the `insets`, and keeps the fit with the lowest objective.
    """
    n_classes = labels.shape[1]
    starts = np.repeat([[first_window(boxes, inset) for inset in insets] for boxes in proposals], n_classes, axis=1)
    labels = np.tile(labels, len(insets))
    with one_image_a_core():
        *_, last = cccp(regions, n_features, starts, labels, l2, max_iterations, tick, checkpoints)
    kept = n_classes * last.objectives.reshape(-1, n_classes).argmin(axis=0) + np.arange(n_classes)
    figures = f"{last.number} rounds and {last.passes} passes; objective {last.objectives[kept].sum():.5f}"
    log_outcome("CCCP", last.converged, figures)
    return LinearScorer.of(last.weights[kept].T)


def first_window(boxes: np.ndarray, inset: float) -> int:
    """The window most like the largest one, the whole image, with this share cut from each of its sides."""
    whole = boxes[area(boxes).argmax()]
    middle = whole + inset * (np.roll(whole, 2) - whole)
    return int(pairwise_iou(boxes, middle[None]).argmax())


def cccp(
    regions: Callable[[int], Regions],
    n_features: int,
    starts: np.ndarray,
    labels: np.ndarray,
    l2: float,
    max_passes: int,
    tick: Callable[[], object],
    checkpoints: CheckpointStore | None = None,
) -> Iterator[Round]:
    """`starts` has the window that each positive begins with. It and `labels` are (n_images, n_classes)."""
    require_l2(l2)
    run = SimpleNamespace(
        chosen=starts.copy(),
        weights=np.zeros((labels.shape[1], n_features + 1)),
        values=np.full(labels.shape[1], np.inf),
        rounds=0,
    )

    def example(i: int) -> ImageExample:
        present = {column: Present(run.chosen[i, [column]], None) for column in np.flatnonzero(labels[i] > 0).tolist()}
        return ImageExample(i, regions(i), n_features, present, labels[i] < 0)

    def best_windows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        best, peaks = zip(
            *in_threads(lambda i: window_scores(i, regions(i), weights)[1:], range(len(labels))), strict=True
        )
        oracle.count_pass()
        return np.array(best), np.array(peaks)

    oracle = Oracle(LazyExamples(example, len(labels)), "margin", in_threads, tick, checkpoints)
    oracle.state.keep("cccp", run, *vars(run))
    sets = WorkingSets(oracle, l2, max_constraints(len(labels)))  # kept through the rounds: hard negatives stay valid
    while True:
        step = frank_wolfe(oracle, sets, TOLERANCE, max_passes - 1)
        best, peaks = best_windows(step.weights)
        now = penalty(step.weights, l2) + np.where(labels != 0, np.maximum(1 - labels * peaks, 0), 0).mean(0)
        # The convex step is solved only to a tolerance, so a class takes it only if it is a step down.
        lower, before = now < run.values, run.values.sum()
        run.weights, run.values = np.where(lower[:, None], step.weights, run.weights), np.minimum(now, run.values)
        run.rounds += 1
        objective = float(run.values.sum())
        converged = step.converged and before - objective <= TOLERANCE * objective
        yield Round(run.rounds, run.weights, run.values, oracle.passes, bool(converged))
        if converged or oracle.passes >= max_passes - 1:
            return
        changed = lower & (labels > 0) & (best != run.chosen)
        run.chosen[changed] = best[changed]
        sets.forget(changed)
