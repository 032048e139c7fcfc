"""Train on each of several small data sets in several ways, and print the test mAP: make domains.

python -m benchmarks.domains SETS OUT [--sets NAME ...] [--columns COLUMN ...]

SETS has a folder for each data set, with train-tags.csv (tags alone), train-3.csv (the true boxes of three pictures of
each class), train.csv (all true boxes) and test.csv. The columns of a set share the networks' outputs.
Two more run only if asked for. `nameless` is `tags` with the classes called c1, c2 and so on. `reviewed` is `tags`,
then `wsod review` as `benchmarks.reviewer` answers it, then a second run.
"""

import argparse
import os
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.reviewer import simulate
from wsod.artifacts.corrections import CORRECTIONS
from wsod.datasets import read_dataset
from wsod.pipeline.run import run
from wsod.pipeline.scale import read_scale
from wsod.pseudo_boxes.guessing import Guessing
from wsod.runtime.progress import log_to_stderr
from wsod.settings.review import ReviewSettings

BOXES = {"tags": None, "3-boxed": "train-3.csv", "all-boxes": "train.csv", "nameless": None, "reviewed": None}
SHARED = "*proposals.h5", "*features.h5", "linear.h5", "masks.h5", "prior.h5"


def nameless(guessing: Guessing, encode: Callable = Guessing.names) -> np.ndarray:
    """Only the box prior reads the names, so the other stages' files still serve."""
    return encode(guessing, [f"c{number + 1}" for number in range(len(guessing.linear.header.classes))])


def link(path: Path | str, copy: Path | str) -> None:
    try:
        os.link(path, copy)  # an artifact is replaced, and never written into
    except OSError:
        shutil.copyfile(path, copy)


def review(data: Path, out: Path, folder: Path) -> None:
    """Make `folder` a copy of the run from tags, with every question answered."""
    map_on_test(data, out, "tags")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(out / "tags", folder, ignore=shutil.ignore_patterns("*.lock"), copy_function=link)
    figures = simulate(folder, read_dataset(data / "train.csv"), ReviewSettings())
    held = [found["held"] for found in figures.values() if found["held"] is not None]
    print(f"{data.name}: the interval holds the true precision for {sum(held)} of {len(held)} classes", flush=True)


def map_on_test(data: Path, out: Path, column: str) -> float:
    folder = out / column
    if column == "reviewed" and not (folder / CORRECTIONS).exists():
        review(data, out, folder)
    folder.mkdir(parents=True, exist_ok=True)
    for path in (path for pattern in SHARED for other in BOXES for path in (out / other).glob(pattern)):
        if not (copy := folder / path.name).exists():
            link(path, copy)
    start, boxes = time.monotonic(), BOXES[column] and data / BOXES[column]
    with patch.object(Guessing, "names", nameless) if column == "nameless" else nullcontext():
        outcome = run(data / "train-tags.csv", folder, test=data / "test.csv", boxes=boxes)
    figure, scale = 100 * outcome.scores["test-detections.h5"].mean.map_all_points, read_scale(folder)
    print(f"{data.name}, {column}: {figure:.1f} at {scale.size} px in {time.monotonic() - start:.0f} s", flush=True)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--columns", nargs="+", choices=list(BOXES), default=list(BOXES)[:3])
    options = parser.parse_args()
    names = options.sets or sorted(path.parent.name for path in options.folder.glob("*/train-tags.csv"))
    if not names:
        parser.error(f"{options.folder} has no folder with a train-tags.csv.")
    log_to_stderr()
    rows = {
        name: [map_on_test(options.folder / name, options.out / name, c) for c in options.columns] for name in names
    }
    print(f"\n{'set':12}", *(f"{column:>10}" for column in options.columns))
    for name, figures in (*rows.items(), ("mean", np.mean(list(rows.values()), axis=0))):
        print(f"{name:12}", *(f"{figure:10.1f}" for figure in figures))


if __name__ == "__main__":
    main()
