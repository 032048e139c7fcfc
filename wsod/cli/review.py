from pathlib import Path

import click

from wsod.cli import options
from wsod.settings.review import ReviewSettings


@click.command("review")
@click.argument("run", type=options.PATH)
@click.option(
    "--pictures", "n_images", default=ReviewSettings.n_images, help="How many pictures of each class to put right."
)
@click.option("--sample", default=ReviewSettings.n_boxes, help="How many boxes of each class to say yes or no to.")
@click.option("--port", default=ReviewSettings.port, help="The port on 127.0.0.1 to listen on; 0 takes any free one.")
@options.images
def command(run: Path, n_images: int, sample: int, port: int, images: Path | None) -> None:
    """Correct a few boxes in the browser, and measure the rest.

    RUN is the folder that `wsod run` wrote. Every answer is saved there at once, and the next run learns from it.

    \b
    wsod review out/
    """
    from wsod.report.verdicts import verdict_text
    from wsod.stages.review import review

    if summary := review(run, ReviewSettings(n_images, sample, port), images):
        click.echo(verdict_text(summary))
