"""The solvers' own messages. They have a logger to themselves, so that a whole run can leave them out."""

import logging

solver_log = logging.getLogger("wsod.solver")


def log_outcome(solver: str, converged: bool, figures: str) -> None:
    if converged:
        solver_log.info("%s converged in %s.", solver, figures)
    else:
        solver_log.warning("%s did NOT converge in %s.", solver, figures)
