from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.linear import Margin, TrainSettings


@click.command("train")
@click.argument("features", type=options.PATH)
@options.labels
@options.output("the linear model")
@click.option("--method", type=click.Choice(["soft-latent"]), default=TrainSettings.method, help="The objective.")
@click.option("--l2", "--lambda", default=TrainSettings.l2, help="λ, the weight of (1/2)‖w‖².")
@click.option("--beta", default=TrainSettings.beta, help="β; the soft-max tends to the max as it grows.")
@click.option(
    "--margin",
    type=click.Choice(get_args(Margin)),
    default=TrainSettings.margin,
    help="unit: 1, as in the paper. balanced: by class frequency, as in its author's code.",
)
@click.option("--cell-l2", default=TrainSettings.cell_l2, help="λ of the class maps.")
@click.option("--max-iterations", default=TrainSettings.max_iterations, help="The limit for L-BFGS.")
@options.images
def command(features: Path, labels: Path, output: Path, images: Path | None, **settings: Any) -> None:
    """Fit the soft-max latent SVM to tags.

    \b
    wsod train features.h5 --labels photos/ -o linear.h5
    """
    from wsod.datasets import read_dataset
    from wsod.stages.train import train

    train(features, read_dataset(labels, images).tags(), output, TrainSettings(**settings))
