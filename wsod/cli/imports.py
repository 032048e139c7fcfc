from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.imports import Corners, ImportFormat, ImportSettings


@click.command("import")
@click.argument("file", type=options.PATH)
@click.option(
    "--format",
    type=click.Choice(get_args(ImportFormat)),
    required=True,
    help="Who wrote FILE. npz and feat-train hold region features; the others hold proposals.",
)
@click.option("--data", type=options.PATH, required=True, metavar="DATA", help="The pictures that FILE describes.")
@options.output("proposals.h5 or features.h5")
@click.option(
    "--corners", type=click.Choice(get_args(Corners)), help="How FILE writes a box, if not as its format usually does."
)
@click.option("--max-boxes", type=int, help="Keep this many of each picture's best boxes, not all.")
@options.images
@options.skip_unreadable
def command(file: Path, data: Path, output: Path, images: Path | None, skip_unreadable: bool, **settings: Any) -> None:
    """Take in proposals or region features from another tool.

    \b
    wsod import voc_2007_test.mat --format fast-rcnn --data ImageSets/Main/test.txt -o proposals.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.imports import import_file

    job = Job(skip_unreadable=skip_unreadable)
    import_file(file, read_dataset(data, images), output, ImportSettings(**settings), job)
