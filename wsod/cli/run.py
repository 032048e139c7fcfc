import logging
import shlex
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.cli.given import given
from wsod.errors import UserError
from wsod.settings import PRESETS, SlurmSettings
from wsod.settings.proposals import Engine, Mode


@click.command("run")
@click.argument("data", type=options.PATH)
@options.output("every artifact: a folder")
@click.option(
    "--test",
    type=options.PATH,
    metavar="DATA",
    help="Also detect on these pictures, and score them if they have tags or boxes.",
)
@options.preset
@options.no_masks
@options.no_box_prior
@options.box_prior
@click.option("--no-refine", is_flag=True, help="Stop at the linear model, which is quicker and gives worse boxes.")
@options.boxes
@click.option(
    "--mode",
    type=click.Choice(get_args(Mode)),
    help="How many segmentations the search for regions tries; more find more objects, and take longer.",
)
@click.option(
    "--engine",
    type=click.Choice(get_args(Engine)),
    help="Whose search for regions runs: wsod's own (numba), or OpenCV's, which is slower.",
)
@click.option("--max-boxes", type=int, help="The most candidate regions to keep for each picture.")
@options.backbone
@click.option(
    "--size", type=int, help="The long side of the backbone's input, in pixels. By default it is chosen from the data."
)
@click.option(
    "--tile",
    type=int,
    help="Work on overlapping tiles of this many original pixels; 0 turns them off. The data sets the default.",
)
@click.option(
    "--l2", "--lambda", type=float, help="The penalty on the linear model's weights; a larger one suits fewer pictures."
)
@options.segmenter
@click.option(
    "--epochs",
    type=int,
    help="How often the detector's training passes over the pictures. The preset sets the default.",
)
@click.option("--seed", type=int, help="The seed of the random choices in the detector's training.")
@options.device
@options.memory
@options.images
@click.option(
    "--test-images", type=options.PATH, metavar="DIR", help="Where the test pictures are, if not in the usual place."
)
@options.skip_unreadable
@click.option("-v", "--verbose", is_flag=True, help="Also show how the solvers fare, and how long each step took.")
@click.option(
    "--slurm", is_flag=True, help="Submit the stages as SLURM jobs, and return. Each asks for --memory, or 8G."
)
@click.option("--partition", help="For --slurm: the partition that the jobs run in.")
@click.option("--account", help="For --slurm: the account that the jobs are charged to.")
@click.option("--time", default=SlurmSettings.time, help="For --slurm: minutes, after which a job is queued again.")
@click.option("--gpus", default=SlurmSettings.gpus, help="For --slurm: 1 gives a GPU to each job that can use it.")
@click.option("--cpus", default=SlurmSettings.cpus, help="For --slurm: the cores of each job.")
@click.option("--shards", default=SlurmSettings.shards, help="For --slurm: the jobs of each per-image stage.")
def command(
    data: Path,
    output: Path,
    test: Path | None,
    preset: str,
    boxes: Path | None,
    device: str,
    memory: int | None,
    images: Path | None,
    test_images: Path | None,
    skip_unreadable: bool,
    verbose: bool,
    slurm: bool,
    **changes: Any,
) -> None:
    """Tagged pictures in, a detector and boxes out.

    It ends with a verdict on each class, and what to do next. Run it again after a stop, a change or `wsod review`,
    and it redoes only what is needed. It learns from all the corrections that the output folder holds.

    \b
    wsod run photos/ -o out/
    """
    from wsod.pipeline.run import run
    from wsod.report.tables import score_table
    from wsod.report.verdicts import verdict_text

    wants = {field.name: changes.pop(field.name) for field in fields(SlurmSettings) if field.name in changes}
    if not slurm and (unused := given(wants)):
        raise UserError(f"--{unused[0]} is a setting of --slurm.\nAdd --slurm, or leave it out.")
    for logger in map(logging.getLogger, () if verbose else ("wsod.detail", "wsod.solver")):
        click.get_current_context().call_on_close(partial(logger.setLevel, logger.level))
        logger.setLevel(logging.WARNING)
    outcome = run(
        data,
        output,
        PRESETS[preset].varied(**changes),
        test,
        device,
        skip_unreadable,
        boxes=boxes,
        images=images,
        test_images=test_images,
        memory=None if slurm else memory,
        slurm=SlurmSettings(**wants, memory=memory or SlurmSettings.memory) if slurm else None,
    )
    if slurm:
        click.echo("".join(f"{job}\t{name}\n" for name, job in outcome.jobs.items()))
        click.echo(f"Once the jobs are done, open {outcome.report}, which begins with a verdict on each class.")
        return
    if outcome.scores:
        click.echo(score_table("file", [(name, scores.mean) for name, scores in outcome.scores.items()]))
        notes = (
            f"{name}: {note}"
            for name, scores in outcome.scores.items()
            if "linear" not in name
            for note in scores.notes
        )
        click.echo("".join(f"{note}\n" for note in notes))
    if outcome.summary:
        click.echo(verdict_text(outcome.summary) + "\n")
    click.echo(f"The detector is {outcome.model}. To see its boxes, open {outcome.report}")
    click.echo(f"To check and correct them, run: wsod review {shlex.quote(str(output))}")
