from pathlib import Path

import click

from wsod.cli import options
from wsod.settings import MaskSettings


@click.command("masks")
@click.argument("model", type=options.PATH)
@click.argument("features", type=options.PATH)
@options.labels
@options.output("masks.h5")
@click.option("--segmenter", default=MaskSettings.segmenter, help="A SAM 2 model: its hub name, or a local folder.")
@click.option("--size", default=MaskSettings.size, help="The side of its input: 256, 512, 768 or 1024 pixels.")
@options.device
@options.images
@options.shard
def command(
    model: Path,
    features: Path,
    labels: Path,
    output: Path,
    segmenter: str,
    size: int,
    device: str,
    images: Path | None,
    shard: tuple[int, int] | None,
) -> None:
    """Outline candidate objects with SAM 2, for `refine`.

    \b
    wsod masks linear.h5 features.h5 --labels photos/ -o masks.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.masks import make_masks

    make_masks(
        model, features, read_dataset(labels, images).tags(), output, MaskSettings(segmenter, size), device, Job(shard)
    )
