from pathlib import Path
from typing import Any

import click

from wsod.cli import options
from wsod.settings import RefineSettings


@click.command("refine")
@click.argument("model", type=options.PATH)
@click.argument("features", type=options.PATH)
@options.labels
@options.output("the refined model")
@click.option("--masks", type=options.PATH, help="Candidates from `wsod masks`. Without it, SAM 2 plays no part.")
@click.option("--epochs", default=RefineSettings.epochs, help="Passes over the pictures; small sets get more.")
@click.option("--seed", default=RefineSettings.seed, help="The same inputs and seed give the same model.")
@options.device
@options.images
def command(
    model: Path,
    features: Path,
    labels: Path,
    output: Path,
    masks: Path | None,
    device: str,
    images: Path | None,
    **settings: Any,
) -> None:
    """Train a detection head from a linear model's class maps.

    \b
    wsod refine linear.h5 features.h5 --labels photos/ --masks masks.h5 -o model.h5
    """
    from wsod.datasets import read_dataset
    from wsod.stages.refine import refine

    refine(model, features, read_dataset(labels, images).tags(), output, masks, RefineSettings(**settings), device)
