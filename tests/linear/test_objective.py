import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import random_boxes
from threadpoolctl import threadpool_limits

from wsod.linear.lbfgs import minimise
from wsod.linear.regions import DenseRegions, MapRegions
from wsod.linear.scaling import Scaling
from wsod.linear.soft_latent import NonFiniteScore, SoftLatentObjective, margins_for, soft_max


def objective_of(regions, labels, l2=0.01, beta=1.0, margin="unit"):
    labels = np.array(labels, np.int8).reshape(len(regions), -1)
    return SoftLatentObjective(regions.__getitem__, labels, margins_for(labels, margin), l2, beta)


def random_problem(form):
    random = np.random.default_rng(0)
    cells = [torch.tensor(random.normal(size=(20, 4)), dtype=torch.float32) for _ in range(40)]
    regions = [
        DenseRegions(x) if form == "dense" else MapRegions(x, 5, 4, random_boxes(random, 9, 5, 4)) for x in cells
    ]
    return regions, random.integers(-1, 2, (40, 3)), random.normal(size=(5, 3))


@pytest.fixture(scope="module")
def author():
    values = json.loads(Path(__file__).with_name("author_kernel_values.json").read_text())
    return values, [DenseRegions(torch.tensor(windows)[:, :2]) for windows in values["images"]]


def test_value_and_gradient_equal_the_authors(author):
    values, regions = author
    assert values["cases"]
    for case in values["cases"]:
        objective = objective_of(regions, case["labels"], case["l2"], case["beta"], "balanced")
        value, gradient = objective(np.array(case["w"], float)[:, None])
        assert value == pytest.approx(case["objective"], abs=1e-5)
        assert gradient[:, 0] == pytest.approx(case["gradient"], abs=1e-5)


def test_lbfgs_finds_the_authors_minimum(author):
    values, regions = author
    case = values["minimum"]
    solution = minimise(objective_of(regions, case["labels"], case["l2"], case["beta"], "balanced"), (3, 1), 100, 1e-6)
    assert solution.converged
    assert solution.value == pytest.approx(case["objective"], abs=1e-5)
    assert solution.parameters[:, 0] == pytest.approx(case["w"], abs=0.02)


@pytest.mark.parametrize("form", ["dense", "map"])
@pytest.mark.parametrize(("beta", "margin"), [(1.0, "unit"), (3.0, "balanced"), (0.3, "unit")])
def test_gradient_matches_finite_differences(form, beta, margin):
    regions, labels, parameters = random_problem(form)
    objective = objective_of(regions, labels, beta=beta, margin=margin)
    steps = np.eye(parameters.size).reshape(-1, *parameters.shape) * 1e-2
    numeric = [(objective(parameters + step)[0] - objective(parameters - step)[0]) / 2e-2 for step in steps]
    assert objective(parameters)[1].ravel() == pytest.approx(numeric, abs=3e-4)


def test_classes_add_and_unknown_labels_are_skipped():
    regions, labels, parameters = random_problem("dense")
    value, gradient = objective_of(regions, labels)(parameters)
    total = 0
    for column, column_labels in enumerate(labels.T):
        alone = objective_of([regions[i] for i in np.flatnonzero(column_labels)], column_labels[column_labels != 0])(
            parameters[:, [column]]
        )
        total += alone[0]
        assert gradient[:, [column]] == pytest.approx(alone[1], abs=1e-6)
    assert value == pytest.approx(total)


def test_the_bias_is_not_penalised():
    regions, labels, parameters = random_problem("dense")
    weak, strong = (objective_of(regions, labels, l2)(parameters)[1] for l2 in (0, 5))
    assert strong[-1] == pytest.approx(weak[-1])
    assert strong[:-1] == pytest.approx(weak[:-1] + 5 * parameters[:-1])


def test_the_soft_max_runs_from_the_mean_to_the_max():
    scores = torch.tensor([[1.0], [2.0], [6.0]], dtype=torch.float64)
    assert soft_max(scores, 1e-6)[0].item() == pytest.approx(3, abs=1e-4)
    assert soft_max(scores, 1e6)[0].item() == pytest.approx(6, abs=1e-4)


def test_a_non_finite_image_is_identified():
    regions, labels, parameters = random_problem("dense")
    regions[17].matrix[3, 1], labels[17] = torch.nan, 1
    with pytest.raises(NonFiniteScore) as caught:
        objective_of(regions, labels)(parameters)
    assert caught.value.image == 17


def test_the_solver_says_when_it_stopped_early():
    regions, labels, parameters = random_problem("dense")
    assert not minimise(objective_of(regions, labels), parameters.shape, 2, 1e-6).converged


def test_the_solver_does_not_depend_on_the_threads_of_blas():
    """BLAS shares out only long vectors."""
    curvatures = np.random.default_rng(0).uniform(0.1, 10, (1001, 20))

    def solved(n_threads):
        with threadpool_limits(n_threads, "blas"):
            return minimise(lambda x: ((curvatures * (x - 1) ** 2).sum(), 2 * curvatures * (x - 1)), (1001, 20), 12, 0)

    assert np.array_equal(solved(1).parameters, solved(2).parameters)


def test_the_scaling_does_not_depend_on_the_threads_of_torch():
    maps, before, means = np.random.default_rng(0).normal(1, 2, (3, 1500, 100)), torch.get_num_threads(), []
    for n_threads in (1, 16, before):
        torch.set_num_threads(n_threads)
        means.append(Scaling.fit(maps).mean.tobytes())
    assert len(set(means)) == 1


def explicit_vector(cells, box):
    rows, columns = cells.shape[:2]

    def cover(x0, y0, x1, y1):
        def along(start, stop, n):
            return np.clip(np.minimum(stop, np.arange(n) + 1) - np.maximum(start, np.arange(n)), 0, 1)

        return np.outer(along(y0, y1, rows), along(x0, x1, columns))

    grow = np.maximum(0.2 * (box[2:] - box[:2]), 0.5)
    inside = cover(*box)
    ring = cover(*(box[:2] - grow), *(box[2:] + grow)) - inside
    return np.tensordot(inside / inside.sum() - ring / (ring.sum() + 0.05 * inside.sum()), cells, 2)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 21), st.integers(0, 1000))
def test_map_windows_equal_explicit_vectors(columns, rows, n_classes, seed):
    random = np.random.default_rng(seed)
    cells, boxes = random.normal(size=(rows, columns, 6)), random_boxes(random, 12, columns, rows)
    explicit = DenseRegions(torch.tensor(np.array([explicit_vector(cells, box) for box in boxes])).float())
    implicit = MapRegions(torch.tensor(cells).float().flatten(0, 1), columns, rows, boxes)
    weights, coefficients = (random.normal(size=(n, n_classes)).astype(np.float32) for n in (6, len(boxes)))
    torch.testing.assert_close(implicit.scores(weights), explicit.scores(weights), atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(implicit.adjoint(coefficients), explicit.adjoint(coefficients), atol=2e-4, rtol=1e-4)
    for chosen in (random.integers(0, len(boxes), 5), np.arange(0)):
        torch.testing.assert_close(implicit.vectors(chosen), explicit.vectors(chosen), atol=2e-4, rtol=1e-4)
