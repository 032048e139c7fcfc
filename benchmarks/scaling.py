"""Time and peak memory of `train` as the pictures grow in number: python -m benchmarks.scaling --help"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.processes import measured
from wsod.artifacts.files import Header
from wsod.artifacts.records import Catalogue, Record, write_records
from wsod.datasets.images import content_digest
from wsod.settings import FeatureSettings

PATCH = 3


def synthesise(
    folder: Path, n_images: int, side: int = 12, n_features: int = 384, n_classes: int = 20, n_boxes: int = 300
) -> tuple[Path, Path]:
    """Write maps of noise, in which a patch shows each of one or two classes. Returns the features and the tags."""
    random = np.random.default_rng(0)
    patterns = random.normal(0, 8 / n_features**0.5, (n_classes, n_features)).astype(np.float16)
    noise = random.normal(size=(4096 + side * side, n_features)).astype(np.float16)
    tags = [sorted({index % n_classes, random.integers(n_classes)}) for index in range(n_images)]
    names = [f"{index}.pgm" for index in range(n_images)]
    folder.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        (folder / name).write_bytes(b"P5 2 2 255\n" + index.to_bytes(4))
    rows = [f"{name},class{column}\n" for name, columns in zip(names, tags, strict=True) for column in columns]
    (folder / "tags.csv").write_text("image,label\n" + "".join(rows))

    def record(index: int) -> Record:
        generator = np.random.default_rng(index)
        cells = noise[generator.integers(4096) :][: side * side].reshape(side, side, -1).copy()
        for column, (x, y) in zip(tags[index], generator.integers(0, side - PATCH + 1, (2, 2)), strict=False):
            cells[y : y + PATCH, x : x + PATCH] += patterns[column]
        boxes = np.sort(generator.uniform(0, side - 1, (n_boxes, 2, 2)), axis=1) + [[0], [1]]  # noqa: RUF005
        grid = np.array([side, side])
        return {"boxes": np.float32(boxes.reshape(-1, 4)), "sizes": grid, "grids": grid, "cells": np.vstack(cells)}

    digests = [content_digest(folder / name) for name in names]
    settings = {"features": FeatureSettings(backbone="synthetic").stored(), "backbone_id": "synthetic"}
    catalogue = Catalogue(folder, names, names, digests, digests, [])
    write_records(folder / "features.h5", Header("features", settings, digest="synthetic"), catalogue, record)
    return folder / "features.h5", folder / "tags.csv"


@click.command()
@click.argument("counts", type=int, nargs=-1, required=True)
@click.option("--memory", default="1G")
@click.option("--classes", default=20)
@click.option("--iterations", default=10, help="The same for every count, so that times compare.")
@click.option("--scratch", type=click.Path(exists=True), help="Where to put the features, 115 kB a picture.")
def main(counts: list[int], memory: str, classes: int, iterations: int, scratch: str | None) -> None:
    """Train under a memory cap on synthetic features of each of COUNTS pictures."""
    print("pictures  features GB  peak MiB  seconds  core-seconds")
    for count in counts:
        with TemporaryDirectory(dir=scratch) as folder:
            features, tags = synthesise(Path(folder), count, n_classes=classes)
            options = "--memory", memory, "--max-iterations", iterations, "--no-class-maps", "--device", "cpu"
            _, seconds, cores, peak = measured("train", features, "--labels", tags, "-o", f"{folder}/m.h5", *options)
            size = features.stat().st_size / 1e9
            print(f"{count:8}  {size:11.2f}  {peak / 2**20:8.0f}  {seconds:7.1f}  {cores:12.1f}", flush=True)


if __name__ == "__main__":
    main()
