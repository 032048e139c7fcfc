from pathlib import Path

import click

from wsod.cli import options
from wsod.errors import UserError


@click.command("info")
@click.argument("path", type=options.PATH, metavar="(DATA | ARTIFACT)")
@click.option(
    "--truth", type=options.PATH, metavar="DATA", help="Give the recall of an artifact's proposals on this data."
)
@options.images
def command(path: Path, truth: Path | None, images: Path | None) -> None:
    """Describe a data set and its problems, or an artifact.

    \b
    wsod info photos/
    wsod info proposals.h5 --truth VOC2007/ImageSets/Main/val.txt
    """
    from wsod.artifacts.files import is_hdf5, parts_folder
    from wsod.datasets import read_dataset, read_quietly
    from wsod.stages.info import describe_artifact, describe_dataset

    if is_hdf5(path) or parts_folder(path).is_dir():
        click.echo(describe_artifact(path, read_dataset(truth, images) if truth else None))
        return
    dataset = read_quietly(path, images)
    if truth:
        raise UserError(f"{path} is data, with no proposals to score.\nLeave out --truth, or pass proposals.h5.")
    click.echo(describe_dataset(dataset))
