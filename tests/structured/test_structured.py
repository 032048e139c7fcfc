"""The structured SVM solvers, against an independent QP, scikit-learn and brute force."""

import re
from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from sklearn.svm import LinearSVC

from wsod.errors import UserError
from wsod.structured import Binary, Chain, MultiClass, label_chain, solve, violation, viterbi
from wsod.structured.working_sets import WorkingSets

L2 = 1.0


def blobs(n, n_classes, spread=1.0):
    random = np.random.default_rng(0)
    labels = np.arange(n) % n_classes
    return 1.5 * random.normal(size=(n_classes, 4))[labels] + spread * random.normal(size=(n, 4)), labels


def costly_classes():
    costs = np.array([[0, 1, 3], [0.5, 0, 1], [2, 0.2, 0]])
    return [MultiClass(x, label, costs) for x, label in zip(*blobs(18, 3, 2.0), strict=True)]


def constraints(examples, rescaling):
    """Every output's constraint written out: slack ≥ offset − w·direction."""
    offsets = np.array([[e.loss(y) for y in range(3)] for e in examples])
    directions = np.array([[e.joint_feature(e.truth) - e.joint_feature(y) for y in range(3)] for e in examples])
    return directions * (offsets[..., None] if rescaling == "slack" else 1), offsets


def qp_optimum(directions, offsets):
    n, n_outputs, size = directions.shape
    rows = np.hstack([directions.reshape(-1, size), np.repeat(np.eye(n), n_outputs, axis=0)])
    result = minimize(
        lambda z: (L2 / 2 * z[:size] @ z[:size] + z[size:].mean(), np.r_[L2 * z[:size], np.full(n, 1 / n)]),
        np.r_[np.zeros(size), offsets.max(1)],
        jac=True,
        method="SLSQP",
        constraints=LinearConstraint(rows, offsets.ravel()),
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert result.success
    return result.fun


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient"])
def test_solvers_reach_the_qp_optimum_and_bound_their_gap(solver, rescaling):
    examples = costly_classes()
    directions, offsets = constraints(examples, rescaling)
    optimum = qp_optimum(directions, offsets)
    solution = solve(examples, L2, solver=solver, rescaling=rescaling, max_passes=6000)
    w = solution.weights
    assert solution.objective == pytest.approx(L2 / 2 * w @ w + (offsets - directions @ w).max(1).mean(), rel=1e-5)
    assert solution.objective == pytest.approx(optimum, rel=1e-3)
    assert solution.objective - solution.gap <= optimum + 1e-6
    assert solution.converged


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient", "perceptron"])
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_solver_that_is_cut_short_says_so(solver, limit):
    ticks = []
    solution = solve(costly_classes(), 1e-3, solver=solver, max_passes=limit, tick=lambda: ticks.append(1))
    assert not solution.converged
    assert 1 <= len(ticks) == solution.passes <= limit


class EverySave(list):
    """A store that is always due, and starts from the checkpoint that it is given."""

    def due(self):
        return True

    def save(self, name, arrays):
        self.append(deepcopy(arrays))

    def load(self, name):
        return deepcopy(self[-1]) if self else None


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient", "perceptron"])
def test_a_solver_continues_from_any_checkpoint_to_the_same_weights(solver):
    options, saves = {"solver": solver, "max_passes": 12}, EverySave()
    whole = solve(costly_classes(), 0.1, checkpoints=saves, **options)
    assert len(saves) > 3
    for saved in saves:
        ticks = []
        resumed = solve(costly_classes(), 0.1, checkpoints=EverySave([saved]), tick=partial(ticks.append, 1), **options)
        assert np.array_equal(resumed.weights, whole.weights) and resumed.objective == whole.objective
        assert len(ticks) == whole.passes - saved["oracle.passes"]


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane"])
def test_the_fewest_constraints_allowed_still_reach_the_optimum(solver, monkeypatch):
    random, sizes, prune = np.random.default_rng(0), [], WorkingSets.prune
    examples = [Chain(random.normal(size=(6, 4)), random.integers(3, size=6), 3) for _ in range(8)]
    monkeypatch.setattr(WorkingSets, "prune", lambda sets: sizes.append(len(sets.directions) - 1) or prune(sets))
    free = solve(examples, L2, solver=solver, tolerance=1e-5)
    assert sizes[-1] > 32
    tight = solve(examples, L2, solver=solver, tolerance=0.01, max_constraints=16)
    assert sizes[-1] == 16 and tight.converged
    assert tight.objective - tight.gap <= free.objective <= tight.objective + free.gap


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane"])
def test_an_exactly_solved_problem_ends(solver):
    for x in np.linspace(0.3, 3, 20):
        solution = solve([Binary(np.array([x]), 1)], 0.01, solver=solver, tolerance=0, max_passes=5)
        assert solution.weights == pytest.approx([1 / x])


def test_binary_matches_scikit_learn():
    x, labels = blobs(60, 2, 2.0)
    theirs = LinearSVC(C=1 / (L2 * 60), loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    ours = solve([Binary(row, 2 * label - 1) for row, label in zip(x, labels, strict=True)], L2, tolerance=1e-7)
    np.testing.assert_allclose(ours.weights, theirs.fit(x, labels).coef_[0], atol=1e-3)


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")  # its limit on iterations is fixed
def test_multi_class_matches_scikit_learn():
    x, labels = blobs(60, 4, 2.0)
    theirs = LinearSVC(C=1 / (L2 * 60), multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0)
    examples = [MultiClass(row, label, 1 - np.eye(4)) for row, label in zip(x, labels, strict=True)]
    ours = solve(examples, L2, tolerance=1e-7)
    np.testing.assert_allclose(ours.weights.reshape(4, -1), theirs.fit(x, labels).coef_, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_perceptron_keeps_its_mistake_bound(seed):
    random = np.random.default_rng(seed)
    planted, x = random.normal(size=(3, 4)), random.normal(size=(150, 4))
    planted /= np.linalg.norm(planted)
    ranked = np.sort(x @ planted.T)
    x = x[ranked[:, -1] - ranked[:, -2] > 0.3]
    labels = (x @ planted.T).argmax(1)
    examples = [MultiClass(row, label, 1 - np.eye(3)) for row, label in zip(x, labels, strict=True)]
    directions, offsets = constraints(examples, "margin")
    radius, margin = np.linalg.norm(directions, axis=2).max(), (directions @ planted.ravel())[offsets > 0].min()
    solution = solve(examples, 0, solver="perceptron", tolerance=0)
    assert 0 < solution.mistakes <= (radius / margin) ** 2
    assert ((x @ solution.weights.reshape(3, 4).T).argmax(1) == labels).all()


@pytest.mark.parametrize("seed", range(12))
def test_viterbi_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    length, n_labels = 1 + seed % 5, 1 + seed % 3
    chain = Chain(random.normal(size=(length, 2)), random.integers(n_labels, size=length), n_labels)
    weights = random.normal(size=n_labels * (2 + n_labels))
    paths = np.array(list(product(range(n_labels), repeat=length)))
    gains = np.array([weights @ (chain.joint_feature(path) - chain.joint_feature(chain.truth)) for path in paths])
    losses = np.array([chain.loss(path) for path in paths])
    assert (label_chain(weights, chain.x, n_labels) == paths[gains.argmax()]).all()
    for augmentation in ("none", "margin", "slack"):
        assert (chain.argmax(weights, augmentation) == paths[violation(augmentation, losses, gains).argmax()]).all()


def test_a_chain_learns_labels_that_only_transitions_give_away():
    examples = [Chain(np.eye(n, 1), np.arange(n) % 3, 3) for n in range(2, 8)]
    assert (label_chain(solve(examples, 0.01).weights, np.eye(11, 1), 3) == np.arange(11) % 3).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: solve([], 1), "number of examples"),
        (lambda: solve(costly_classes(), 0), "l2 is 0"),
        (lambda: solve(costly_classes(), 1, max_constraints=35), "at least 36"),
        (lambda: solve(costly_classes(), 1, solver="newton"), "one of cutting-plane"),
        (lambda: solve([Binary(np.array([np.nan]), 1)], 1), "not finite"),
        (lambda: solve([Binary(np.array([np.nan]), 1)], 1, solver="perceptron"), "not finite"),
        (lambda: Binary(np.ones(2), 0), "1 or -1"),
        (lambda: MultiClass(np.ones(2), 0, np.ones((2, 2))), "diagonal"),
        (lambda: Chain(np.ones((2, 1)), np.array([0, 2]), 2), "from 0 to 1"),
        (lambda: viterbi(np.ones((2, 3)), np.ones((2, 2))), "do not fit"),
    ],
)
def test_bad_problems_are_refused(call, words):
    with pytest.raises((UserError, ValueError), match=words):
        call()


def test_the_manuals_examples_run():
    blocks = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/structured.md").read_text("utf-8"), re.S
    )
    assert len(blocks) == 4
    exec("\n".join(blocks), {"__name__": __name__})
