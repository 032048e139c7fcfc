from dataclasses import fields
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
    "--test", type=options.PATH, metavar="DATA", help="Also detect on this data, and score it if it has boxes."
)
@options.preset
@options.no_masks
@options.no_box_prior
@options.box_prior
@click.option("--no-refine", is_flag=True, help="Stop at the linear model.")
@options.boxes
@click.option("--mode", type=click.Choice(get_args(Mode)), help="As in `proposals`.")
@click.option("--engine", type=click.Choice(get_args(Engine)), help="As in `proposals`.")
@click.option("--max-boxes", type=int, help="As in `proposals`.")
@options.backbone
@click.option(
    "--size", type=int, help="The long side of the backbone's input, in pixels. By default it is chosen from the data."
)
@click.option(
    "--tile",
    type=int,
    help="Work on overlapping tiles of this many original pixels; 0 turns them off. The data sets the default.",
)
@click.option("--l2", "--lambda", type=float, help="As in `train`.")
@options.segmenter
@click.option("--epochs", type=int, help="As in `refine`; overrides the preset.")
@click.option("--seed", type=int, help="As in `refine`.")
@options.device
@options.memory
@options.images
@click.option(
    "--test-images", type=options.PATH, metavar="DIR", help="Where the test pictures are, if not with the others."
)
@options.skip_unreadable
@click.option(
    "--slurm", is_flag=True, help="Submit the stages as SLURM jobs, and return. Each asks for --memory, or 8G."
)
@click.option("--partition", help="For --slurm.")
@click.option("--account", help="For --slurm.")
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
    slurm: bool,
    **changes: Any,
) -> None:
    """Tagged pictures in, a detector and boxes out.

    Run it again after a stop or a change, and it redoes only what is missing.

    \b
    wsod run photos/ -o out/
    """
    from wsod.datasets import read_dataset
    from wsod.pipeline.run import run
    from wsod.report.tables import score_table

    wants = {field.name: changes.pop(field.name) for field in fields(SlurmSettings) if field.name in changes}
    if not slurm and (unused := given(wants)):
        raise UserError(f"--{unused[0]} is a setting of --slurm.\nAdd --slurm, or leave it out.")
    outcome = run(
        read_dataset(data, images),
        output,
        PRESETS[preset].varied(**changes),
        read_dataset(test, test_images or images) if test else None,
        device,
        skip_unreadable,
        boxes=read_dataset(boxes, images) if boxes else None,
        memory=None if slurm else memory,
        slurm=SlurmSettings(**wants, memory=memory or SlurmSettings.memory) if slurm else None,
    )
    if slurm:
        click.echo("".join(f"{job}\t{name}\n" for name, job in outcome.jobs.items()))
        click.echo(f"Once the jobs are done, open {outcome.report}")
        return
    if outcome.scores:
        click.echo(score_table("file", [(name, scores.mean) for name, scores in outcome.scores.items()]) + "\n")
    click.echo(f"The detector is {outcome.model}, and its boxes are in {output / 'detections.h5'}.")
    click.echo(f"To see them, open {outcome.report}")
