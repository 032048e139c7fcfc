from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.proposals import Engine, Mode, ProposalSettings


@click.command("proposals")
@click.argument("data", type=options.PATH)
@options.output("proposals.h5")
@click.option(
    "--mode",
    type=click.Choice(get_args(Mode)),
    default=ProposalSettings.mode,
    help="How many groupings of regions to try: single is the quickest, and quality the most thorough.",
)
@click.option(
    "--engine",
    type=click.Choice(get_args(Engine)),
    default=ProposalSettings.engine,
    help="numba: wsod's own search. opencv: OpenCV's, which is far slower.",
)
@click.option("--max-boxes", default=ProposalSettings.max_boxes, help="Keep this many of the best-ranked boxes.")
@click.option(
    "--small-objects/--no-small-objects",
    default=ProposalSettings.small_objects,
    help="Add a finer search for small objects, except with --mode single or --engine opencv.",
)
@options.images
@options.shard
@options.skip_unreadable
def command(
    data: Path, output: Path, images: Path | None, shard: tuple[int, int] | None, skip_unreadable: bool, **settings: Any
) -> None:
    """Find candidate boxes by selective search.

    \b
    wsod proposals photos/ -o proposals.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.proposals import make_proposals

    make_proposals(read_dataset(data, images), output, ProposalSettings(**settings), Job(shard, skip_unreadable))
