"""The two solvers that keep no constraints: each one found moves the weights and is forgotten."""

import math

import numpy as np

from wsod.structured.oracle import Oracle, penalty
from wsod.structured.problem import Solution

CHECK_GROWTH = 1.25
"""The exact objective costs a pass, so it is computed only each time that the passes have grown by this factor."""


def subgradient(oracle: Oracle, l2: float, tolerance: float, max_passes: int) -> Solution:
    """Stochastic subgradient descent, with steps that fall as 1/(λ t), and the mean of the latest weights as result.

    With such steps the weights are a weighted mean of the directions found, over λ. Here pass k has the weight k.
    All examples then weigh the same at the end of a pass, so that mean is a point of the dual, and bounds the gap.
    """
    weights, best = np.zeros(oracle.shape), np.zeros(oracle.shape)
    directions, offsets, total = np.zeros(oracle.shape), np.zeros(len(weights)), 0
    lowest, bound = np.full(len(weights), np.inf), np.zeros(len(weights))
    summed, n_summed, epoch, checked = np.zeros(oracle.shape), 0, 0, 1
    while True:
        epoch += 1
        for batch in oracle.one_pass() if oracle.passes < max_passes - 1 else ():
            found = oracle.constraints(batch, weights)
            directions += epoch * found[0].sum(0, np.float64)
            offsets += epoch * found[1].sum(0)
            total += epoch * len(batch)
            weights = directions / (l2 * total)
            summed, n_summed = summed + weights, n_summed + 1
        bound = np.maximum(bound, offsets / max(total, 1) - penalty(weights, l2))
        if epoch < CHECK_GROWTH * checked + 1 and oracle.passes < max_passes - 2:
            continue
        mean = summed / max(n_summed, 1)
        summed, n_summed, checked, values = np.zeros(oracle.shape), 0, epoch, oracle.objective(mean, l2)
        best[values < lowest], lowest = mean[values < lowest], np.minimum(values, lowest)
        objective, gap = float(lowest.sum()), max(float((lowest - bound).sum()), 0.0)
        converged = gap <= tolerance * objective
        if converged or oracle.passes >= max_passes - 1:
            return Solution(best.reshape(oracle.feature_shape), objective, gap, oracle.passes, converged)


def perceptron(oracle: Oracle, tolerance: float, max_passes: int) -> Solution:
    """Collins (2002): at each wrong prediction, add the truth's joint feature and subtract the prediction's.

    It ends at the first pass with no mistake. Failing that it returns the mean of all its weights, once a pass
    turns that mean by less than `tolerance` radians. Its objective is the mean loss during the last pass.
    """
    weights, summed, heading = np.zeros(oracle.shape), np.zeros(oracle.shape), np.zeros(oracle.shape)
    mistakes = 0
    while True:
        before, loss = mistakes, 0.0
        for batch in oracle.one_pass(largest=1):
            (directions,), (losses,) = oracle.constraints(batch, weights)
            wrong = losses > 0
            weights[wrong] += directions[wrong]
            summed += weights
            mistakes, loss = mistakes + int(wrong.sum()), loss + float(losses.sum()) / len(oracle)
        previous, heading = heading, summed / (np.linalg.norm(summed) or 1)
        converged = mistakes == before or bool(np.linalg.norm(heading - previous) < tolerance)
        if converged or oracle.passes >= max_passes:
            result = weights if mistakes == before else summed / (oracle.passes * len(oracle))
            return Solution(result.reshape(oracle.feature_shape), loss, math.nan, oracle.passes, converged, mistakes)
