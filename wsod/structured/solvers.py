"""One entry to all the solvers."""

import math
from collections.abc import Callable, Sequence

from wsod.settings.checks import require, require_choice
from wsod.settings.structured import DEFAULT_RESCALING, DEFAULT_SOLVER, Rescaling, Solver
from wsod.structured.cutting_plane import cutting_plane, frank_wolfe
from wsod.structured.online import perceptron, subgradient
from wsod.structured.oracle import Map, Oracle
from wsod.structured.problem import Example, Solution
from wsod.structured.working_sets import WorkingSets


def solve(
    examples: Sequence[Example],
    l2: float,
    *,
    solver: Solver = DEFAULT_SOLVER,
    rescaling: Rescaling = DEFAULT_RESCALING,
    tolerance: float = 1e-3,
    max_passes: int = 1000,
    each: Map = map,
    tick: Callable[[], object] = lambda: None,
) -> Solution:
    """Minimise (λ/2) ‖w‖² + mean_i max_y violation_i(y), until the duality gap is `tolerance` of the objective.

    `each` is a `map` that may run examples in threads, and `tick` is called after each pass.
    The perceptron uses neither `l2` nor `rescaling`.
    """
    require_choice("solver", solver, Solver)
    require_choice("rescaling", rescaling, Rescaling)
    require(len(examples) > 0, "the number of examples", len(examples), "at least 1")
    require(max_passes >= 1, "max_passes", max_passes, "at least 1")
    require(tolerance >= 0, "tolerance", tolerance, "0 or more")
    if solver == "perceptron":
        return perceptron(Oracle(examples, "none", each, tick), tolerance, max_passes)
    require_l2(l2)
    oracle = Oracle(examples, rescaling, each, tick)
    if solver == "subgradient":
        return subgradient(oracle, l2, tolerance, max_passes)
    run = frank_wolfe if solver == "frank-wolfe" else cutting_plane
    return run(oracle, WorkingSets(len(oracle), oracle.shape, l2), tolerance, max_passes)


def require_l2(l2: float) -> None:
    require(0 < l2 < math.inf, "l2", l2, "above 0 for a max-margin method")
