from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.cli.given import given
from wsod.settings import FeatureSettings
from wsod.settings.features import Pooling


@click.command("features")
@click.argument("data", type=options.PATH)
@click.option("--proposals", type=options.PATH, required=True, help="The proposals of the same pictures.")
@options.output("features.h5")
@click.option(
    "--backbone",
    default=FeatureSettings.backbone,
    help="A timm CNN or ViT: its name, or a local folder. For crops also alexnet.",
)
@click.option("--size", default=FeatureSettings.size, help="The long side of the backbone's input, in pixels.")
@click.option(
    "--tile",
    default=FeatureSettings.tile,
    help="Work on overlapping tiles of this many original pixels, each at --size. 0 takes the whole picture.",
)
@click.option(
    "--attention/--no-attention",
    default=FeatureSettings.attention,
    help="Keep where a ViT's cells attend, for `refine`.",
)
@click.option(
    "--details/--no-details",
    default=FeatureSettings.details,
    help="Keep what a ViT's earlier blocks see, for `refine`. They take three fifths of the file.",
)
@click.option("--flip", is_flag=True, help="Also describe each picture's mirror image.")
@click.option(
    "--pooling",
    type=click.Choice(get_args(Pooling)),
    default=FeatureSettings.pooling,
    help="map: one pass a picture. crop: one pass a window, as in the paper, and hundreds of times the work.",
)
@click.option("--crop-size", default=FeatureSettings.crop_size, help="The side that each crop is warped to, in pixels.")
@click.option("--layer", help="For crops: fc6, fc7 or a module's name. By default, the last before the classifier.")
@options.device
@options.images
@options.shard
@options.skip_unreadable
def command(
    data: Path,
    proposals: Path,
    output: Path,
    device: str,
    images: Path | None,
    shard: tuple[int, int] | None,
    skip_unreadable: bool,
    **settings: Any,
) -> None:
    """Run a backbone over each picture.

    \b
    wsod features photos/ --proposals proposals.h5 -o features.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.features import make_features

    chosen = FeatureSettings(**settings)
    chosen.check_used(given(settings))
    make_features(read_dataset(data, images), proposals, output, chosen, device, Job(shard, skip_unreadable))
