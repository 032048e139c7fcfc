"""The structured SVM's solvers and the exact search: python -m benchmarks.structured COMMAND --help

Times are those of one thread, in core time. `solvers` needs dlib: pip install '.[bench]', or conda-forge's build.
"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from scipy.ndimage import zoom

from benchmarks.branch_and_bound import best_box
from benchmarks.speed import PATH, first, timed
from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.linear.exact_search import best_boxes
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import windows_of
from wsod.linear.structured_svm import detection_problem
from wsod.matching.rows import rows_in
from wsod.settings import DetectSettings
from wsod.settings.detect import DEFAULT_TOP
from wsod.settings.structured import STRUCTURED_L2
from wsod.structured import Example, solve
from wsod.structured.oracle import Oracle

core_timed = partial(timed, clock=time.process_time)


class DlibProblem:
    """The same examples and oracle. dlib minimises ‖w‖²/2 + C · the mean slack, so C = 1/λ."""

    def __init__(self, examples: Sequence[Example], l2: float, epsilon: float, cache: int) -> None:
        import dlib

        self.vector, self.examples, self.calls = dlib.vector, examples, 0
        self.C, self.epsilon, self.max_cache_size = 1 / l2, epsilon, cache
        self.num_samples, self.num_dimensions = len(examples), examples[0].joint_feature(examples[0].truth).size
        self.seen, self.weights, self.converting = None, np.empty(0), 0.0

    def get_truth_joint_feature_vector(self, index: int):
        return self.vector(self.examples[index].joint_feature(self.examples[index].truth)[0].tolist())

    def separation_oracle(self, index: int, solution):
        start = time.process_time()
        if (mark := (solution[0], solution[1], solution[self.num_dimensions - 1])) != self.seen:
            self.seen, self.weights = mark, np.array(solution)[None]
        self.converting += time.process_time() - start
        example, self.calls = self.examples[index], self.calls + 1
        rival = example.argmax(self.weights, "margin")
        loss, feature = float(example.loss(rival)[0]), example.joint_feature(rival)[0]
        vector, spent = core_timed(lambda: self.vector(feature.tolist()))
        self.converting += spent
        return loss, vector


@click.group()
def main() -> None:
    torch.set_num_threads(1)


@main.command()
@click.argument("features", type=PATH)
@click.argument("data", type=PATH)
@click.option("--name", default="car", help="The class to detect.")
@click.option("--count", default=500, help="How many of the first pictures to train on.")
@click.option("--l2", default=STRUCTURED_L2)
@click.option("--gap", default=1e-3, help="How near to the optimum, as a share of it.")
def solvers(features: Path, data: Path, name: str, count: int, l2: float, gap: float) -> None:
    """Time to the same objective on one detection problem.

    dlib gets its best cache size and the loosest epsilon that turns out to be enough, and is not charged for
    converting vectors. wsod's solvers run until they have proved the gap.
    """
    import dlib

    records, dataset = read_records(features, "features"), first(data, count)[0]
    images = [records[row] for row in rows_in(records, dataset.paths, data).values()]
    scaling = Scaling.fit(image["cells"] for image in images)
    windows, proposals = [windows_of(image, scaling) for image in images], [image["boxes"] for image in images]
    examples = list(detection_problem(windows.__getitem__, len(scaling.mean), proposals, dataset.objects([name]), 1))
    reference = solve(examples, l2, tolerance=gap / 100)
    optimum, oracle = reference.objective - reference.gap, Oracle(examples, "margin", map, lambda: None)

    def report(who: str, weights: np.ndarray, seconds: float, passes: float) -> bool:
        excess = oracle.objective(weights, l2)[0] / optimum - 1
        print(f"{who}: {seconds:.2f} s, {passes:.0f} passes, {excess:.1e} above the optimum {optimum:.5f}", flush=True)
        return excess <= gap

    theirs = []
    for cache in (0, 10, 50):
        for looseness in (2, 1):
            problem = DlibProblem(examples, l2, looseness * gap * optimum, cache)
            weights, seconds = core_timed(partial(dlib.solve_structural_svm_problem, problem))
            who, seconds = f"dlib, cache {cache}, epsilon {problem.epsilon:.1e}", seconds - problem.converting
            if report(who, np.array(weights)[None], seconds, problem.calls / len(examples)):
                theirs.append(seconds)
                break
    for solver in ("frank-wolfe", "cutting-plane"):
        solution, seconds = core_timed(partial(solve, examples, l2, solver=solver, tolerance=gap))
        if report(solver, solution.weights, seconds, solution.passes) and theirs:
            print(f"{solver}: {min(theirs) / seconds:.1f}x dlib's best")


@main.command()
@click.argument("model", type=PATH)
@click.argument("features", type=PATH)
@click.option("--count", default=5)
def search(model: Path, features: Path, count: int) -> None:
    """The exhaustive pass against branch and bound, on a model's score maps, as they are and enlarged."""
    groups, records = read_model(model).groups, read_records(features, "features")
    scaling, weights = Scaling(**groups["scaling"]), groups["windows"]["weights"]
    images = [records[row] for row in range(count)]
    maps = [(scaling(image["cells"]).numpy() @ weights).reshape(*image["grids"][::-1], -1) for image in images]
    best_boxes(maps[0], 1, 0), best_box(maps[0][..., 0])
    for factor in (1, 2):
        larger = [zoom(grid, (factor, factor, 1), order=1) for grid in maps[: -(-count // factor**2)]]
        planes = [grid[..., column] for grid in larger for column in range(grid.shape[2])]
        ours, exhaustive = core_timed(lambda: [best_boxes(grid, 1, 0) for grid in larger])  # noqa: B023
        _, several = core_timed(lambda: [best_boxes(grid, DEFAULT_TOP, DetectSettings.nms) for grid in larger])  # noqa: B023
        bounded, branching = core_timed(lambda: [best_box(plane) for plane in planes])  # noqa: B023
        np.testing.assert_allclose(
            [scores[0] for found in ours for _, scores in found], np.array(bounded)[:, 0], atol=1e-4
        )
        each = 1000 / len(planes)
        print(
            f"{max(larger[0].shape[:2])} cells a side, ms a class: exhaustive {exhaustive * each:.2f} "
            f"({several * each:.2f} for {DEFAULT_TOP} boxes), branch and bound {branching * each:.2f} "
            f"({np.array(bounded)[:, 1].mean():.0f} splits)",
            flush=True,
        )


if __name__ == "__main__":
    main()
