"""Check each stage on a GPU against the CPU, and time both: python -m benchmarks.gpu DATA TEST OUT

Each command runs from a cold process, and both devices get the CPU's files as inputs. The last row is a whole run on
each. DATA and TEST need true boxes, and OUT must be new.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

import wsod
from benchmarks.cases import Case, write_case
from benchmarks.processes import measured
from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.boxes import pairwise_iou
from wsod.networks.self_check import relative_error

N_CROPPED = 16
"""Pictures whose 200 windows are each run through the backbone."""
FIRST_BOXES = 10
DATA = click.Path(exists=True, resolve_path=True, path_type=Path)
LINE = "{:10} {:>8} {:>8} {:>6}  {}"


def feature_error(field: str, *files: Path) -> str:
    expected, found = (read_records(path, "features") for path in files)
    errors = [relative_error(found.field(field, row), expected.field(field, row)) for row in range(len(found))]
    return f"{field} differ by {np.mean(errors):.1%}, and by {max(errors):.1%} at most"


def weight_error(*files: Path) -> str:
    expected, found = (read_model(path).groups["windows"]["weights"] for path in files)
    return f"weights differ by {relative_error(found, expected):.2%}"


def box_overlap(kind: str, *files: Path) -> str:
    """Of the CPU's first boxes in each picture, with the GPU's nearest."""
    expected, found = (read_records(path, kind) for path in files)
    pairs = ((expected.field("boxes", row)[:FIRST_BOXES], found.field("boxes", row)) for row in range(len(found)))
    overlaps = np.concatenate([pairwise_iou(*pair).max(axis=1, initial=0) for pair in pairs])
    return f"boxes have a median IoU of {np.median(overlaps):.3f}, and a mean of {overlaps.mean():.3f}"


def maps(truth: Path, *files: Path) -> str:
    figures = (f"{100 * wsod.evaluate(path, truth).mean.map_all_points:.1f}" for path in files)
    return f"test mAP is {' and '.join(figures)}"


@click.command(help=__doc__)
@click.argument("data", type=DATA)
@click.argument("test", type=DATA)
@click.argument("out", type=click.Path(resolve_path=True, path_type=Path))
@click.option("--device", default="cuda")
def main(data: Path, test: Path, out: Path, device: str) -> None:
    out.mkdir(parents=True)
    words = {"DATA": data, "TEST": test, "FEW": write_case(Case(N_CROPPED, 2), wsod.read_dataset(data), out / "few")}
    sides = {"cpu": "cpu", "gpu": device}

    def seconds(line: str) -> float:
        cost = measured(*(words.get(word, word) for word in line.split()), folder=out)
        for warning in (said for said in cost.log.splitlines() if "does not work" in said):
            click.echo(warning)
        return cost.seconds

    def compare(title: str, line: str, name: str, judge: Callable[..., str]) -> None:
        times = [seconds(f"{line} -o {side}/{name} --device {where}") for side, where in sides.items()]
        verdict = judge(*(out / side / name for side in sides))
        click.echo(LINE.format(title, *map("{:.1f}".format, times), f"{times[0] / times[1]:.1f}", verdict))

    def heads(*models: Path) -> str:
        pictures = wsod.read_dataset(test)
        return maps(test, *(wsod.detect(path, pictures, path.with_name("test.h5"), device=device) for path in models))

    def runs(*folders: Path) -> str:
        return maps(test, *(folder / "test-detections.h5" for folder in folders))

    seconds("proposals DATA -o proposals.h5")
    seconds("proposals FEW --max-boxes 200 -o few.h5")
    click.echo(LINE.format("seconds", "cpu", device, "ratio", ""))
    cells, vectors = partial(feature_error, "cells"), partial(feature_error, "vectors")
    learned = "cpu/linear.h5 cpu/features.h5 --labels DATA"
    compare("features", "features DATA --proposals proposals.h5 --flip", "features.h5", cells)
    compare("crops", "features FEW --proposals few.h5 --pooling crop", "crops.h5", vectors)
    compare("train", "train cpu/features.h5 --labels DATA", "linear.h5", weight_error)
    compare("masks", f"masks {learned}", "masks.h5", partial(box_overlap, "masks"))
    compare("prior", "prior DATA", "prior.h5", partial(box_overlap, "prior"))
    compare("refine", f"refine {learned} --masks cpu/masks.h5 --prior cpu/prior.h5", "model.h5", heads)
    compare("detect", "detect cpu/model.h5 TEST", "detections.h5", partial(maps, test))
    compare("run", "run DATA --test TEST", "run", runs)


if __name__ == "__main__":
    main()
