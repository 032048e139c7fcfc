"""The two solvers that keep working sets. They differ in how soon a new constraint moves the weights."""

from functools import partial

import numpy as np

from wsod.structured.oracle import Oracle
from wsod.structured.problem import Solution
from wsod.structured.working_sets import WorkingSets

THRESHOLD = 0.1
"""Of the gap allowed: a constraint that exceeds its example's slack by less is not added."""
INNER_GAP = 0.1
"""Of the present gap: solving the working sets more closely is wasted, as they still lack constraints."""
MAX_SWEEPS = 200
SOLVES_A_PASS = 4


def cutting_plane(oracle: Oracle, sets: WorkingSets, tolerance: float, max_passes: int) -> Solution:
    """Tsochantaridis et al. (2005): add each example's most violated constraint, solve, and repeat.

    Such a pass, at fixed weights, also gives their exact objective.
    """
    with oracle.state.variables(
        "cutting-plane", weights=sets.weights.copy(), values=np.full(len(sets.weights), np.inf)
    ) as best:
        while True:
            oracle.state.save_if_due()
            values = oracle.objective(
                sets.weights, sets.l2, partial(sets.add, threshold=_threshold(sets, tolerance), step=False)
            )
            lower = values < best.values
            best.weights[lower], best.values[lower] = sets.weights[lower], values[lower]
            sets.optimise(INNER_GAP * (best.values - sets.lower_bound()).sum(), MAX_SWEEPS)
            sets.prune()
            objective, gap = float(best.values.sum()), max(float((best.values - sets.lower_bound()).sum()), 0.0)
            converged = gap <= tolerance * objective
            if converged or oracle.passes >= max_passes:
                return Solution(best.weights.reshape(oracle.feature_shape), objective, gap, oracle.passes, converged)


def frank_wolfe(oracle: Oracle, sets: WorkingSets, tolerance: float, max_passes: int) -> Solution:
    """Block-coordinate Frank-Wolfe with pairwise steps and cached constraints (Osokin et al., 2016).

    The weights move after each batch. The gap seen on the way is an estimate, so cutting-plane passes finish.
    """
    while oracle.passes < max_passes - 1 and not oracle.state.resumes("cutting-plane"):
        oracle.state.save_if_due()
        gap, seen, solves, threshold = 0.0, 0, 0, _threshold(sets, tolerance)
        for batch in oracle.one_pass():
            gap += sets.add(batch, *oracle.constraints(batch, sets.weights), threshold, step=True)
            seen += len(batch)
            if seen * SOLVES_A_PASS >= (solves + 1) * len(oracle):
                solves += 1
                sets.optimise(INNER_GAP * gap * len(oracle) / seen, MAX_SWEEPS // SOLVES_A_PASS)
        sets.prune()
        if not gap > 2 * tolerance * sets.lower_bound().sum():
            break
    return cutting_plane(oracle, sets, tolerance, max_passes)


def _threshold(sets: WorkingSets, tolerance: float) -> float:
    return THRESHOLD * tolerance * max(float(sets.lower_bound().mean()), 0.0)
