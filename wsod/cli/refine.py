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
@click.option("--masks", type=options.PATH, help="Masks from `wsod masks`. Without it, SAM 2 plays no part.")
@click.option("--prior", type=options.PATH, help="Masks from `wsod prior`. Without it, the box prior plays no part.")
@options.boxes
@click.option(
    "--head-features",
    type=options.PATH,
    multiple=True,
    metavar="FILE",
    help="Train the head on these features, and use FEATURES only to find pseudo-boxes. "
    "Repeat it for further sizes; the model detects at the first.",
)
@click.option("--width", default=RefineSettings.width, help="The head's channels.")
@click.option("--epochs", default=RefineSettings.epochs, help="Passes over the pictures; small sets get more.")
@click.option("--seed", default=RefineSettings.seed, help="The same inputs and seed give the same model.")
@options.device
@options.memory
@options.images
def command(
    model: Path,
    features: Path,
    labels: Path,
    output: Path,
    masks: Path | None,
    prior: Path | None,
    boxes: Path | None,
    head_features: tuple[Path, ...],
    device: str,
    memory: int | None,
    images: Path | None,
    **settings: Any,
) -> None:
    """Train a detection head from a linear model's class maps.

    \b
    wsod refine linear.h5 features.h5 --labels photos/ --masks masks.h5 --prior prior.h5 -o model.h5
    """
    from wsod.datasets import read_dataset
    from wsod.stages.refine import refine

    tags, truth = read_dataset(labels, images).tags(), read_dataset(boxes, images) if boxes else None
    refine(
        model,
        features,
        tags,
        output,
        masks,
        RefineSettings(**settings),
        device,
        prior=prior,
        boxes=truth,
        head_features=head_features,
        memory=memory,
    )
