from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.cli.given import given
from wsod.settings.structured import Rescaling, Solver
from wsod.settings.training import DEFAULT_L2, DEFAULT_SYMMETRY, Margin, Method, TrainSettings


@click.command("train")
@click.argument("features", type=options.PATH)
@click.option(
    "--labels", type=options.PATH, required=True, metavar="DATA", help="The tags. Only --method structured reads boxes."
)
@options.output("the linear model")
@click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default=TrainSettings.method,
    help="soft-latent: the soft-max latent SVM. latent: its max-margin form, by CCCP. structured: a structured SVM on "
    "true boxes. whole-image: a classifier that finds no boxes, as a baseline.",
)
@click.option(
    "--l2",
    "--lambda",
    type=float,
    show_default=", ".join(f"{method} {l2:g}" for method, l2 in DEFAULT_L2.items()) + "; more under 5,011 pictures",
    help="λ, the weight of (1/2)‖w‖². A larger one keeps the model from memorising its pictures.",
)
@click.option("--beta", default=TrainSettings.beta, help="β; the soft-max tends to the max as it grows.")
@click.option(
    "--margin",
    type=click.Choice(get_args(Margin)),
    default=TrainSettings.margin,
    help="unit: 1, as in the paper. balanced: by class frequency, as in its author's code.",
)
@click.option(
    "--flip/--no-flip", default=None, show_default="if the features have them", help="Also train on mirror images."
)
@click.option(
    "--symmetry",
    type=float,
    metavar="W",
    show_default=f"{DEFAULT_SYMMETRY:g} with --flip, else 0",
    help="The weight of agreement between a picture's windows and its mirror image's.",
)
@click.option(
    "--exclusion", default=TrainSettings.exclusion, metavar="W", help="The weight against two classes in one window."
)
@click.option(
    "--solver", type=click.Choice(get_args(Solver)), default=TrainSettings.solver, help="For --method structured."
)
@click.option(
    "--rescaling",
    type=click.Choice(get_args(Rescaling)),
    default=TrainSettings.rescaling,
    help="For --method structured: what a box's loss scales.",
)
@click.option(
    "--class-maps/--no-class-maps",
    default=TrainSettings.class_maps,
    help="On feature maps, also fit the class maps, which `masks` and `refine` need.",
)
@click.option("--cell-l2", default=TrainSettings.cell_l2, help="λ of the class maps.")
@click.option(
    "--max-iterations",
    default=TrainSettings.max_iterations,
    help="The most steps of L-BFGS, or passes of another solver.",
)
@options.device
@options.memory
@options.images
def command(
    features: Path, labels: Path, output: Path, device: str, memory: int | None, images: Path | None, **settings: Any
) -> None:
    """Fit a linear model to tags, or to true boxes.

    \b
    wsod train features.h5 --labels photos/ -o linear.h5
    torchrun --standalone --nproc-per-node 4 -m wsod train features.h5 --labels photos/ -o linear.h5
    """
    from wsod.datasets import read_dataset
    from wsod.stages.train import train

    chosen = TrainSettings(**settings)
    chosen.check_used(given(settings))
    dataset = read_dataset(labels, images)
    tags, boxes = dataset.tags(), dataset if chosen.method == "structured" else None
    del dataset  # a large one counts against --memory
    train(features, tags, output, chosen, device=device, memory=memory, boxes=boxes)
