from pathlib import Path

import click

from wsod.cli import options


@click.command("report")
@click.argument("detections", type=options.PATH)
@click.option("--truth", type=options.PATH, metavar="DATA", help="True boxes or tags, to score against and to show.")
@options.output("report.html")
@options.images
def command(detections: Path, truth: Path | None, output: Path, images: Path | None) -> None:
    """Write one HTML page with the figures and a gallery. It works offline.

    \b
    wsod report out/detections.h5 --truth photos/ -o report.html
    """
    from wsod.datasets import read_dataset
    from wsod.stages.report import make_report

    make_report(detections, output, read_dataset(truth, images) if truth else None, images)
