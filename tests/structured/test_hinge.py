"""The structured hinge as a torch loss."""

from itertools import product

import numpy as np
import pytest
import torch

from wsod.errors import UserError
from wsod.structured import (
    Chain,
    chain_hinge,
    label_chain,
    multi_class_hinge,
    solve,
    structured_hinge,
    violation,
    viterbi,
)


def scores_of(*shape):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), requires_grad=True)


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
def test_the_chain_hinge_and_its_gradient_equal_brute_force(rescaling):
    emissions, transitions, truth = scores_of(4, 3), scores_of(3, 3), torch.tensor([0, 2, 2, 1])
    paths = torch.tensor(list(product(range(3), repeat=4)))
    scores = emissions[range(4), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    losses = (paths != truth).sum(1)
    expected = violation(rescaling, losses, scores - scores[losses == 0]).max()
    hinge = chain_hinge(emissions, transitions, truth, rescaling)
    torch.testing.assert_close(hinge, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, [emissions, transitions]) for value in (hinge, expected)))


def test_the_multi_class_hinge_weighs_mistakes_by_their_cost():
    costs, scores = [[0, 1, 4], [1, 0, 1], [1, 1, 0]], torch.tensor([2.0, 1.5, 0], requires_grad=True)
    assert multi_class_hinge(scores, 0, costs, "slack").item() == 0.5
    (hinge := multi_class_hinge(scores, 0, costs)).backward()
    assert hinge.item() == 2 and scores.grad.tolist() == [-1, 0, 1]


def test_the_hinge_is_the_one_that_the_solvers_minimise():
    random = np.random.default_rng(0)
    examples = [Chain(random.normal(size=(5, 2)), random.integers(2, size=5), 2) for _ in range(6)]
    solution = solve(examples, 0.1)
    weights = torch.from_numpy(solution.weights)
    value = 0.05 * weights @ weights + sum(structured_hinge(example, weights) for example in examples) / 6
    assert value.item() == pytest.approx(solution.objective, rel=1e-5)


def test_joint_training_solves_what_frozen_features_cannot():
    """A label says whether an odd number of three inputs is negative."""
    torch.manual_seed(0)
    inputs = torch.randint(2, (12, 8, 3)) * 2.0 - 1 + 0.1 * torch.randn(12, 8, 3)
    labels = (inputs.prod(2) < 0).long()
    network = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
    svm, transitions = torch.nn.Linear(2, 2), torch.zeros(2, 2, requires_grad=True)

    def accuracy(label):
        with torch.no_grad():
            return (np.array([label(features) for features in network(inputs[6:])]) == labels[6:].numpy()).mean()

    def with_bias(features):
        return np.c_[features.detach().numpy(), np.ones(8)]

    chains = [Chain(with_bias(network(x)), y.numpy(), 2) for x, y in zip(inputs[:6], labels[:6], strict=True)]
    frozen = solve(chains, 1e-3, tolerance=0.01)
    assert frozen.converged
    assert accuracy(lambda features: label_chain(frozen.weights, with_bias(features), 2)) < 0.85

    optimiser = torch.optim.Adam([*network.parameters(), *svm.parameters(), transitions], 0.03, weight_decay=1e-3)
    for _ in range(60):
        optimiser.zero_grad()
        (sum(chain_hinge(svm(network(inputs[i])), transitions, labels[i]) for i in range(6)) / 6).backward()
        optimiser.step()
    assert accuracy(lambda features: viterbi(svm(features).numpy(), transitions.detach().numpy())) == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: multi_class_hinge(torch.zeros(2), 0, 1 - np.eye(3)), "shape of the joint feature"),
        (lambda: multi_class_hinge(torch.tensor([0, np.nan]), 0, 1 - np.eye(2)), "not finite"),
        (lambda: multi_class_hinge(torch.zeros(2), 0, 1 - np.eye(2), "none"), "one of margin"),
        (lambda: chain_hinge(torch.zeros(2, 3), torch.zeros(2, 2), [0, 1]), "do not fit"),
        (lambda: chain_hinge(torch.zeros(2, 2), torch.zeros(2, 2), [0, 1, 1]), "each with a label"),
    ],
)
def test_bad_scores_are_refused(call, words):
    with pytest.raises((UserError, ValueError), match=words):
        call()
