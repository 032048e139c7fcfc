"""The evolutionary search, against brute force."""

from itertools import product

import numpy as np
import pytest

from wsod.structured import Chain, Evolution, MultiClass, Searched, solve, violation


def searched_classes(example):
    search = Evolution([(0, len(example.costs) - 1)])
    return Searched(
        lambda y: example.joint_feature(y[0]), lambda y: example.loss(y[0]), np.array([example.truth]), search
    )


@pytest.mark.parametrize("augmentation", ["none", "margin", "slack"])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_equals_brute_force(augmentation, seed):
    random = np.random.default_rng(seed)
    chain, weights = Chain(random.normal(size=(5, 2)), random.integers(3, size=5), 3), random.normal(size=15)
    paths = np.array(list(product(range(3), repeat=5)))
    gains = np.array([weights @ (chain.joint_feature(path) - chain.joint_feature(chain.truth)) for path in paths])
    best = paths[violation(augmentation, (paths != chain.truth).sum(1), gains).argmax()]
    example = Searched(chain.joint_feature, chain.loss, chain.truth, Evolution([(0, 2)] * 5))
    assert example.argmax(weights, augmentation).tolist() == best.tolist()


def test_whole_and_real_entries_mix():
    search = Evolution([(-5, 5), (-5, 5)], integers=[True, False], generations=40)
    assert search.maximise(lambda y: -np.square(y - [1.3, -2.6]).sum()) == pytest.approx([1, -2.6], abs=0.01)


@pytest.mark.parametrize("solver", ["cutting-plane", "perceptron"])
def test_solvers_learn_through_the_search(solver):
    exact = [MultiClass(x, label, 1 - np.eye(3)) for label, x in enumerate(np.eye(3) + 0.2)]
    solution = solve([searched_classes(example) for example in exact], 0.1, solver=solver)
    assert [(solution.weights.reshape(3, 3) @ example.x).argmax() for example in exact] == [0, 1, 2]
    assert solution.objective == pytest.approx(solve(exact, 0.1, solver=solver).objective, rel=2e-3)


@pytest.mark.parametrize("truth", [[3], [0, 0]])
def test_a_truth_outside_the_bounds_is_refused(truth):
    with pytest.raises(ValueError, match="not within the bounds"):
        Searched(np.array, np.sum, np.array(truth), Evolution([(0, 2)]))
