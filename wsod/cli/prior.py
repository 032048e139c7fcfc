from pathlib import Path

import click

from wsod.cli import options
from wsod.settings import PriorSettings


@click.command("prior")
@click.argument("data", type=options.PATH)
@options.output("prior.h5")
@click.option(
    "--box-prior",
    metavar="NAME",
    default=PriorSettings.detector,
    help="An OWL-ViT or OWLv2 model: its hub name, or a local folder.",
)
@click.option("--tile", default=PriorSettings.tile, help="Also look at overlapping tiles of this many original pixels.")
@options.device
@options.images
@options.shard
@options.skip_unreadable
def command(
    data: Path,
    output: Path,
    box_prior: str,
    tile: int,
    device: str,
    images: Path | None,
    shard: tuple[int, int] | None,
    skip_unreadable: bool,
) -> None:
    """Suggest boxes with an open-vocabulary detector, for `refine`.

    \b
    wsod prior photos/ -o prior.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.prior import make_prior

    make_prior(read_dataset(data, images), output, PriorSettings(box_prior, tile), device, Job(shard, skip_unreadable))
