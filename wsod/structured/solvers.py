"""One entry to all the solvers."""

import math
from collections.abc import Callable, Sequence

from wsod.settings.checks import require, require_choice
from wsod.settings.structured import DEFAULT_RESCALING, DEFAULT_SOLVER, Rescaling, Solver
from wsod.structured.cutting_plane import cutting_plane, frank_wolfe
from wsod.structured.online import perceptron, subgradient
from wsod.structured.oracle import Map, Oracle
from wsod.structured.problem import Example, Solution
from wsod.structured.resuming import CheckpointStore
from wsod.structured.working_sets import WorkingSets


def solve(
    examples: Sequence[Example],
    l2: float,
    *,
    solver: Solver = DEFAULT_SOLVER,
    rescaling: Rescaling = DEFAULT_RESCALING,
    tolerance: float = 1e-3,
    max_passes: int = 1000,
    max_constraints: int | None = None,
    checkpoints: CheckpointStore | None = None,
    each: Map = map,
    tick: Callable[[], object] = lambda: None,
) -> Solution:
    """Minimise (λ/2) ‖w‖² + mean_i max_y violation_i(y), until the duality gap is `tolerance` of the objective.

    examples: the problem. l2: λ.
    solver: "cutting-plane", "frank-wolfe", "subgradient" or "perceptron", which uses neither `l2` nor `rescaling`.
    rescaling: "margin" or "slack": what an output's loss scales.
    max_passes: the most passes over the examples.
    max_constraints: the most constraints that the first two solvers hold for a task; at least 2 for each example.
    checkpoints: where the solver saves its state between passes, and finds that of a run that was stopped.
    each: a `map` that may run examples in threads. tick: called after each pass.
    """
    require_choice("solver", solver, Solver)
    require_choice("rescaling", rescaling, Rescaling)
    require(len(examples) > 0, "the number of examples", len(examples), "at least 1")
    require(max_passes >= 1, "max_passes", max_passes, "at least 1")
    require(tolerance >= 0, "tolerance", tolerance, "0 or more")
    least = 2 * len(examples)
    require(
        max_constraints is None or max_constraints >= least, "max_constraints", max_constraints, f"at least {least}"
    )
    if solver == "perceptron":
        return perceptron(Oracle(examples, "none", each, tick, checkpoints), tolerance, max_passes)
    require_l2(l2)
    oracle = Oracle(examples, rescaling, each, tick, checkpoints)
    if solver == "subgradient":
        return subgradient(oracle, l2, tolerance, max_passes)
    run = frank_wolfe if solver == "frank-wolfe" else cutting_plane
    return run(oracle, WorkingSets(oracle, l2, max_constraints), tolerance, max_passes)


def require_l2(l2: float) -> None:
    require(0 < l2 < math.inf, "l2", l2, "above 0 for a max-margin method")
