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
    n_tasks = oracle.shape[0]
    arrays = {name: np.zeros(oracle.shape) for name in ("weights", "best", "directions", "summed")}
    by_task = {"offsets": np.zeros(n_tasks), "bound": np.zeros(n_tasks), "lowest": np.full(n_tasks, np.inf)}
    with oracle.state.variables("subgradient", **arrays, **by_task, total=0, n_summed=0, epoch=0, checked=1) as run:
        while True:
            oracle.state.save_if_due()
            run.epoch += 1
            for batch in oracle.one_pass() if oracle.passes < max_passes - 1 else ():
                directions, offsets = oracle.constraints(batch, run.weights)
                run.directions += run.epoch * directions.sum(0, np.float64)
                run.offsets += run.epoch * offsets.sum(0)
                run.total += run.epoch * len(batch)
                run.weights = run.directions / (l2 * run.total)
                run.summed, run.n_summed = run.summed + run.weights, run.n_summed + 1
            run.bound = np.maximum(run.bound, run.offsets / max(run.total, 1) - penalty(run.weights, l2))
            if run.epoch < CHECK_GROWTH * run.checked + 1 and oracle.passes < max_passes - 2:
                continue
            mean = run.summed / max(run.n_summed, 1)
            run.summed, run.n_summed, run.checked = np.zeros(oracle.shape), 0, run.epoch
            values = oracle.objective(mean, l2)
            lower = values < run.lowest
            run.best[lower], run.lowest[lower] = mean[lower], values[lower]
            objective, gap = float(run.lowest.sum()), max(float((run.lowest - run.bound).sum()), 0.0)
            converged = gap <= tolerance * objective
            if converged or oracle.passes >= max_passes - 1:
                return Solution(run.best.reshape(oracle.feature_shape), objective, gap, oracle.passes, converged)


def perceptron(oracle: Oracle, tolerance: float, max_passes: int) -> Solution:
    """Collins (2002): at each wrong prediction, add the truth's joint feature and subtract the prediction's.

    It ends at the first pass with no mistake. Failing that it returns the mean of all its weights, once a pass
    turns that mean by less than `tolerance` radians. Its objective is the mean loss during the last pass.
    """
    arrays = {name: np.zeros(oracle.shape) for name in ("weights", "summed", "heading")}
    with oracle.state.variables("perceptron", **arrays, mistakes=0) as run:
        while True:
            oracle.state.save_if_due()
            before, loss = run.mistakes, 0.0
            for batch in oracle.one_pass(largest=1):
                (directions,), (losses,) = oracle.constraints(batch, run.weights)
                wrong = losses > 0
                run.weights[wrong] += directions[wrong]
                run.summed += run.weights
                run.mistakes, loss = run.mistakes + int(wrong.sum()), loss + float(losses.sum()) / len(oracle)
            previous, run.heading = run.heading, run.summed / (np.linalg.norm(run.summed) or 1)
            converged = run.mistakes == before or bool(np.linalg.norm(run.heading - previous) < tolerance)
            if converged or oracle.passes >= max_passes:
                result = run.weights if run.mistakes == before else run.summed / (oracle.passes * len(oracle))
                weights = result.reshape(oracle.feature_shape)
                return Solution(weights, loss, math.nan, oracle.passes, converged, run.mistakes)
