"""Minimise an objective over a linear model's weights and biases with SciPy's L-BFGS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from wsod.runtime.threads import one_blas_thread

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Minimum:
    parameters: np.ndarray
    """(n_features + 1, n_classes), biases last."""
    value: float
    iterations: int
    converged: bool


def minimise(
    objective: Objective,
    shape: tuple[int, int],
    max_iterations: int,
    tolerance: float,
    weight_scale: float = 1,
    start: np.ndarray | None = None,
) -> Minimum:
    """Start at `start` or 0, and stop when an iteration lowers the objective by less than `tolerance` of its value.

    The solver works on weights / weight_scale, which should be about as large as the biases.
    """
    scale = np.r_[np.full(shape[0] - 1, weight_scale), 1.0][:, None]
    values: list[float] = []

    def scaled(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(flat.reshape(shape) * scale)
        return value, (gradient * scale).ravel()

    def settled() -> bool:
        return len(values) > 3 and values[-4] - values[-1] < 3 * tolerance * values[-1]

    # SciPy's own test is absolute for objectives below 1, and one short step is enough to meet it.
    def watch(intermediate_result: dict[str, float]) -> None:
        values.append(intermediate_result["fun"])
        if settled():
            raise StopIteration

    options = {"maxiter": max_iterations, "maxcor": 30, "ftol": tolerance / 1000, "gtol": 1e-7}
    first = np.zeros(shape) if start is None else start / scale
    with one_blas_thread():
        result = minimize(scaled, first.ravel(), jac=True, method="L-BFGS-B", callback=watch, options=options)
    return Minimum(result.x.reshape(shape) * scale, float(result.fun), result.nit, result.success or settled())
