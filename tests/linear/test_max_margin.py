"""Detection by the structured SVM, the latent SVM by CCCP, and the search over every grid box."""

from itertools import combinations

import numpy as np
import pytest
import torch

from wsod.boxes import as_boxes
from wsod.datasets.model import Objects
from wsod.kernels.nms import nms
from wsod.linear.cccp import cccp, first_window, fit_latent
from wsod.linear.exact_search import best_boxes
from wsod.linear.regions import DenseRegions, MapRegions
from wsod.linear.soft_latent import NonFiniteScore
from wsod.linear.structured_svm import detection_problem, fit_structured
from wsod.linear.window_examples import NOTHING, OBJECTS
from wsod.structured import violation

WINDOWS = as_boxes([[0, 0, 60, 10], *([10 * i, 0, 10 * i + 10, 10] for i in range(6)), [0, 0, 15, 10]])
QUIET = {"max_iterations": 300, "tick": lambda: None}


def objects(*rows):
    """Each row is a window, a class and whether it is difficult."""
    windows, classes, difficult = np.array(rows, np.int64).reshape(-1, 3).T
    return Objects(WINDOWS[windows], classes, difficult.astype(bool))


def planted(n_images=40):
    """Six cells in a row. Feature k marks class k, which an image holds up to twice."""
    random = np.random.default_rng(0)
    edges = 10 * np.arange(6)
    covers = np.clip((WINDOWS[:, 2:3] - edges) / 10, 0, 1) - np.clip((WINDOWS[:, :1] - edges) / 10, 0, 1)
    regions, truths, labels = [], [], -np.ones((n_images, 2), np.int8)
    for i in range(n_images):
        cells, places, classes = (
            0.05 * random.normal(size=(6, 5)),
            random.permutation(6)[: i % 3],
            random.integers(2, size=i % 3),
        )
        cells[places, classes] += 1
        regions.append(DenseRegions(torch.from_numpy(covers @ cells / covers.sum(1, keepdims=True)).float()))
        truths.append(objects(*((place + 1, column, 0) for place, column in zip(places, classes, strict=True))))
        labels[i, classes] = 1
    return regions, truths, labels


def assert_finds_the_objects(scorer, regions, truths):
    scores = np.array([scorer(image).numpy() for image in regions])
    for column in range(2):
        holds = np.array([column in truth.classes for truth in truths])
        assert scores[holds, :, column].max(1).min() > scores[~holds, :, column].max()
        for i in np.flatnonzero(holds):
            assert (
                WINDOWS[scores[i, :, column].argmax()].tolist() in truths[i].boxes[truths[i].classes == column].tolist()
            )


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient", "perceptron"])
def test_each_solver_finds_planted_objects(solver, rescaling, caplog):
    caplog.set_level("INFO", "wsod")
    regions, truths, _ = planted()
    scorer = fit_structured(
        regions.__getitem__,
        5,
        [WINDOWS] * 40,
        truths,
        2,
        solver=solver,
        rescaling=rescaling,
        l2=0.02,
        max_iterations=20,
        tick=lambda: None,
    )
    assert_finds_the_objects(scorer, regions, truths)
    assert solver == "subgradient" or "converged in" in caplog.text
    assert ("duality gap" in caplog.text) == (solver != "perceptron")


def test_difficult_objects_and_other_classes_cost_nothing():
    regions = planted(1)[0]
    truth = objects((1, 0, 0), (3, 0, 0), (5, 0, 1), (2, 1, 1), (4, -1, 0))
    (example,) = detection_problem(regions.__getitem__, 5, [WINDOWS], [truth], 3)
    assert example.truth.tolist() == [OBJECTS, NOTHING, NOTHING]
    np.testing.assert_allclose(example.joint_feature(example.truth)[0, :5], regions[0].matrix[[1, 3]].mean(0))
    losses = [example.loss(np.array([window, NOTHING, NOTHING]))[0] for window in (1, 3, 5, 4, 7, NOTHING)]
    assert losses == pytest.approx([0, 0, 0, 1, 1 / 3, 1])
    assert example.argmax(np.ones((3, 6)), "margin")[1] == NOTHING
    assert example.argmax(np.ones((3, 6)), "margin")[2] >= 0


@pytest.mark.parametrize("augmentation", ["none", "margin", "slack"])
def test_the_detection_argmax_equals_brute_force(augmentation):
    regions, truths, _ = planted(12)
    random = np.random.default_rng(1)
    for example in detection_problem(regions.__getitem__, 5, [WINDOWS] * 12, truths, 2):
        weights = random.normal(size=(2, 6))

        def value(output, example=example, weights=weights):
            gains = (weights * (example.joint_feature(output) - example.joint_feature(example.truth))).sum(1)
            return np.where(example.loss(output) > 0, violation(augmentation, example.loss(output), gains), 0)

        highest = np.max([value(np.full(2, window)) for window in range(NOTHING, len(WINDOWS))], axis=0)
        np.testing.assert_allclose(value(example.argmax(weights, augmentation)), highest.clip(0), atol=1e-5)


def test_the_objective_of_cccp_never_rises():
    regions, _, labels = planted()
    labels[::7, 0] = 0
    starts = np.full(labels.shape, first_window(WINDOWS, 0))
    rounds = list(cccp(regions.__getitem__, 5, starts, labels, 0.01, 300, lambda: None))
    values = []
    for step in rounds:
        peaks = (
            np.array([(image.matrix.numpy() @ step.weights[:, :5].T).max(0) for image in regions]) + step.weights[:, 5]
        )
        hinge = np.maximum(1 - labels * peaks, 0) * (labels != 0)
        values.append(0.01 / 2 * np.square(step.weights).sum() + hinge.mean(0).sum())
    assert values == pytest.approx([step.objectives.sum() for step in rounds], rel=1e-5)
    assert (np.diff(values) <= 1e-7).all()
    assert values[-1] < values[0] / 2
    assert rounds[-1].converged


def test_cccp_moves_from_the_whole_image_to_the_objects(caplog):
    caplog.set_level("INFO", "wsod")
    regions, truths, labels = planted()
    scorer = fit_latent(regions.__getitem__, 5, [WINDOWS] * 40, labels, l2=0.01, **QUIET)
    assert_finds_the_objects(scorer, regions, truths)
    assert "CCCP converged" in caplog.text


def test_cccp_starts_from_the_whole_image_or_its_middle():
    boxes = as_boxes([(10, 10, 40, 40), (10, 10, 110, 60), (32, 18, 88, 50), (12, 12, 108, 58)])
    assert [first_window(boxes, inset) for inset in (0, 0.2)] == [1, 2]


def test_each_class_keeps_the_start_that_ends_lowest():
    """Both windows tell the tags apart, but class 0 more cheaply by the first, and class 1 by the second."""
    boxes, labels = as_boxes([(0, 0, 10, 10), (2, 2, 8, 8)]), np.array([[1, -1], [-1, 1]], np.int8)
    regions = [DenseRegions(rows) for rows in torch.diag(torch.tensor([3.0, 1, 1, 3])).split(2)]

    def best_windows(*insets):
        scorer = fit_latent(regions.__getitem__, 4, [boxes] * 2, labels, l2=0.01, insets=insets, **QUIET)
        return [int(scorer(regions[column])[:, column].argmax()) for column in range(2)]

    assert (best_windows(0), best_windows(0.2), best_windows(0, 0.2)) == ([0, 0], [1, 1], [0, 1])


def test_an_image_with_broken_features_is_named():
    regions, _, labels = planted()
    regions[9].matrix[3, 0] = np.nan
    with pytest.raises(NonFiniteScore, match="image 9"):
        fit_latent(regions.__getitem__, 5, [WINDOWS] * 40, labels, l2=0.01, **QUIET)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 6), (5, 2), (7, 9), (12, 8)])
@pytest.mark.parametrize("overlap", [0.0, 0.4, 1.0])
def test_the_exact_search_equals_brute_force(rows, columns, overlap):
    cells = np.random.default_rng(rows).normal(size=(rows, columns, 3)).astype(np.float32) + np.float32([0, 2, -9])
    sides = [list(combinations(range(n + 1), 2)) for n in (columns, rows)]
    every = as_boxes([(x0, y0, x1, y1) for x0, x1 in sides[0] for y0, y1 in sides[1]])
    scores = MapRegions(torch.from_numpy(cells.reshape(-1, 3)), columns, rows, every).scores(
        np.eye(3, dtype=np.float32)
    )
    for (boxes, found), class_scores in zip(best_boxes(cells, 10, overlap), scores.T, strict=True):
        kept = nms(every, class_scores, overlap, 10)
        np.testing.assert_array_equal(boxes, every[kept])
        np.testing.assert_allclose(found, class_scores[kept], atol=2e-3)
