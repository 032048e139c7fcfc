"""Mirror images, symmetry and mutual exclusion, on both forms of features and both ways of summing."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import random_boxes
from scipy.special import logsumexp, softmax
from torch.overrides import TorchFunctionMode

from wsod.linear import device_batches as batches
from wsod.linear import device_objective as on_device
from wsod.linear import regions as region_forms
from wsod.linear.lbfgs import minimise
from wsod.linear.regions import DenseRegions, StoredRegions
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import windows_of
from wsod.linear.soft_latent import NonFiniteScore, SoftLatentObjective, margins_for
from wsod.linear.whole_image import svm_objective

SCALING = Scaling(np.array([0.5, -1, 0, 2], np.float32), np.array(1.5, np.float32))
TERMS = [
    {"flip": True},
    {"symmetry": 0.7},
    {"exclusion": 1.3},
    {"flip": True, "symmetry": 1.0, "exclusion": 1.0, "beta": 2.0},
]
each_case = pytest.mark.parametrize(("form", "terms"), [(form, terms) for form in ("crop", "map") for terms in TERMS])


def problem(form, **terms):
    random, images = np.random.default_rng(0), []
    for index in range(14):
        grid = np.array([(5, 4), (3, 6)][index % 2])
        image = {"boxes": random_boxes(random, 4 + index, *(10 * grid)), "sizes": 10 * grid}
        name, n_rows = ("vectors", len(image["boxes"])) if form == "crop" else ("cells", grid.prod())
        values, mirrored = (random.normal(size=(2, n_rows, 4)) + SCALING.mean).astype(np.float16)
        images.append(image | {name: values, f"mirror_{name}": mirrored} | ({"grids": grid} if form == "map" else {}))
    labels = random.choice([-1, 0, 1, 1], (14, 3)).astype(np.int8)
    labels[3] = 0

    def windows(index, mirrored=False):
        return windows_of(images[index], SCALING, mirrored)

    margins = margins_for(labels, "balanced")
    objective = SoftLatentObjective(windows, labels, margins, 0.01, 1.0, partial(windows, mirrored=True))
    return replace(objective, **terms), images, random.normal(size=(5, 3))


def by_the_formulas(objective, parameters):
    """With mirror images as further training images, and each divergence written out."""
    weights, beta, examples = parameters[:-1].astype(np.float32), objective.beta, []
    for index in objective.known:
        views = [side(index).scores(weights).astype(float) for side in (objective.regions, objective.mirrors)]
        examples += [(index, *views), (index, *views[::-1])][: 1 + objective.flip]
    counts = sum(np.abs(objective.labels[index]) for index, *_ in examples)
    value = objective.l2 / 2 * np.square(parameters[:-1]).sum()
    for index, scores, mirrored in examples:
        labels = objective.labels[index]
        pooled = logsumexp(beta * (scores + parameters[-1]), axis=0, b=1 / len(scores)) / beta
        value += np.logaddexp(0, beta * (objective.margins[index] - labels * pooled)) / beta @ (abs(labels) / counts)
        p, q = (softmax(values, axis=0).T[labels > 0] for values in (scores, mirrored))
        value += objective.symmetry * (p * np.log(p / q) + q * np.log(q / p)).sum() / 2 / len(examples)
        value += objective.exclusion * sum(np.sqrt(a * b).sum() for a, b in combinations(p, 2)) / len(examples)
    return value


@each_case
def test_the_value_follows_the_formulas_and_the_gradient_the_value(form, terms):
    objective, _, parameters = problem(form, **terms)
    value, gradient = objective(parameters)
    assert value == pytest.approx(by_the_formulas(objective, parameters), rel=1e-6)
    steps = np.eye(parameters.size).reshape(-1, *parameters.shape) * 1e-2
    numeric = [(objective(parameters + step)[0] - objective(parameters - step)[0]) / 2e-2 for step in steps]
    assert gradient.ravel() == pytest.approx(numeric, abs=2e-4)


@each_case
@pytest.mark.parametrize("held", [False, True])
def test_the_device_code_equals_the_compiled_code(form, terms, held, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_NUMBERS", 1500 if form == "map" else 500)
    monkeypatch.setattr(on_device, "_has_room", lambda _: held)
    objective, images, parameters = problem(form, **terms)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    batched = on_device.DeviceSum(objective, dict(enumerate(images)), SCALING, device)
    assert 1 < len(batched.plan) < len(images)
    for ours, theirs in zip(batched(parameters), objective.sum_over(objective.known, parameters), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


def test_the_device_code_fits_class_maps_and_names_a_non_finite_image():
    objective, images, parameters = problem("map")
    objective = replace(objective, regions=lambda index: StoredRegions(images[index]["cells"], SCALING))
    batched = on_device.DeviceSum(objective, dict(enumerate(images)), SCALING, torch.device("cpu"), over_cells=True)
    assert batched(parameters)[1] == pytest.approx(objective.sum_over(objective.known, parameters)[1], abs=1e-5)
    images[9]["cells"][2, 1] = np.inf
    for summer in (batched, objective):
        with pytest.raises(NonFiniteScore, match="image 9"):
            summer(parameters)


@pytest.mark.parametrize("form", ["crop", "map"])
def test_the_device_code_uses_no_float64_which_apples_gpus_lack(form):
    kinds = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            kinds.update(value.dtype for value in (*args, result) if isinstance(value, torch.Tensor))
            return result

    objective, images, parameters = problem(form, **TERMS[-1])
    with Watch():
        on_device.DeviceSum(objective, dict(enumerate(images)), SCALING, torch.device("cpu"))(parameters)
    assert torch.float32 in kinds and torch.float64 not in kinds


def test_symmetry_is_zero_when_the_mirror_image_scores_the_same():
    plain, images, parameters = problem("map", flip=True)
    regularised = replace(plain, symmetry=5.0)
    assert regularised(parameters)[0] > plain(parameters)[0] + 0.1
    for image in images:
        image["mirror_cells"] = image["cells"].reshape(*image["grids"][::-1], -1)[:, ::-1].reshape(-1, 4)
    assert regularised(parameters)[0] == pytest.approx(plain(parameters)[0], abs=1e-5)
    assert regularised(parameters)[1] == pytest.approx(plain(parameters)[1], abs=1e-4)


def test_exclusion_parts_two_classes_that_always_appear_together():
    random = np.random.default_rng(0)
    vectors, labels = random.normal(0, 0.1, (40, 10, 6)), np.repeat([[1, 1], [-1, -1]], 20, axis=0)
    vectors[:20, 0, 0] += 1
    vectors[:20, 1, 1] += 1
    regions = [DenseRegions(torch.tensor(values).float()) for values in vectors]
    start = random.normal(0, 0.01, (7, 2))

    def choices(exclusion):
        objective = SoftLatentObjective(regions.__getitem__, labels, np.ones((40, 2)), 0.003, 1.0, exclusion=exclusion)
        return (vectors[:20] @ minimise(objective, (7, 2), 200, 1e-7, start=start).parameters[:-1]).argmax(axis=1)

    assert (np.ptp(choices(0.0), axis=1) == 0).all()
    assert np.unique(choices(1.0), axis=0).tolist() in ([[0, 1]], [[1, 0]])


def test_the_soft_loss_tends_to_the_hinge_of_the_max():
    objective, _, parameters = problem("map", l2=0.0)
    weights, labels = parameters[:-1].astype(np.float32), objective.labels
    peaks = np.array([objective.regions(index).scores(weights).max(0) for index in range(14)])
    hinges = np.maximum(objective.margins - labels * (peaks + parameters[-1]), 0) * abs(labels)
    hard = (hinges.sum(0) / abs(labels).sum(0)).sum()
    gaps = [abs(replace(objective, beta=beta)(parameters)[0] - hard) for beta in (10, 100, 1e4)]
    assert gaps[0] > gaps[1] > gaps[2] < 1e-3


@given(st.integers(1, 70), st.integers(1, 140), st.integers(1, 22), st.sampled_from(["f2", "f4", "f8"]))
def test_compiled_products_equal_plain_ones(n_rows, n_features, n_classes, dtype):
    random = np.random.default_rng(n_rows)
    stored = random.normal(3, 1, (n_rows, n_features)).astype(dtype)
    scaling = Scaling(random.normal(3, 1, n_features).astype(np.float32), np.array(7, np.float32))
    compiled, plain = StoredRegions(stored, scaling), DenseRegions(scaling(stored))
    weights, coefficients = (random.normal(size=(n, n_classes)).astype(np.float32) for n in (n_features, n_rows))
    for blas_classes in (1, np.inf):
        with patch.object(region_forms, "BLAS_CLASSES", blas_classes):
            torch.testing.assert_close(compiled.scores(weights), plain.scores(weights))
            torch.testing.assert_close(compiled.adjoint(coefficients), plain.adjoint(coefficients))
            with pytest.raises(ValueError, match="expected"):
                compiled.scores(np.zeros((n_features + 1, n_classes), np.float32))


def test_the_whole_image_svm_equals_liblinears():
    from sklearn.svm import LinearSVC

    random = np.random.default_rng(0)
    vectors = random.normal(size=(200, 5))
    labels = np.sign(vectors[:, :1] + random.normal(0.3, 0.7, (200, 1)))
    ours = minimise(svm_objective(vectors, labels, 0.05), (6, 1), 200, 1e-9).parameters[:, 0]
    theirs = LinearSVC(C=1 / (0.05 * 200), intercept_scaling=1000, dual=False, tol=1e-10).fit(vectors, labels[:, 0])
    assert ours == pytest.approx(np.r_[theirs.coef_[0], theirs.intercept_], abs=1e-4)
