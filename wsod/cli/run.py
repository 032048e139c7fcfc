from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from wsod.cli import options
from wsod.settings import DEFAULT_PRESET, PRESETS
from wsod.settings.linear import Engine, Mode

Settings = TypeVar("Settings", bound=Any)


def _override(settings: Settings, **changes: Any) -> Settings:
    return settings and replace(settings, **{name: value for name, value in changes.items() if value is not None})


@click.command("run")
@click.argument("data", type=options.PATH)
@options.output("every artifact: a folder")
@click.option(
    "--test", type=options.PATH, metavar="DATA", help="Also detect on this data, and score it if it has boxes."
)
@click.option("--preset", type=click.Choice(list(PRESETS)), default=DEFAULT_PRESET, help="Time against accuracy.")
@click.option("--no-masks", is_flag=True, help="Use no segmentation model.")
@click.option("--no-refine", is_flag=True, help="Stop at the linear model.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="As in `proposals`.")
@click.option("--engine", type=click.Choice(get_args(Engine)), help="As in `proposals`.")
@click.option("--max-boxes", type=int, help="As in `proposals`.")
@click.option("--backbone", help="As in `features`; overrides the preset.")
@click.option("--size", type=int, help="As in `features`; overrides the preset.")
@click.option("--l2", "--lambda", type=float, help="As in `train`.")
@click.option("--segmenter", help="As in `masks`; overrides the preset.")
@click.option("--epochs", type=int, help="As in `refine`; overrides the preset.")
@click.option("--seed", type=int, help="As in `refine`.")
@options.device
@options.images
@click.option(
    "--test-images", type=options.PATH, metavar="DIR", help="Where the test pictures are, if not with the others."
)
@options.skip_unreadable
def command(data: Path, output: Path, test: Path | None, images: Path | None, **given: Any) -> None:
    """Tagged pictures in, a detector and boxes out.

    Run it again after a stop or a change, and it redoes only what is missing.

    \b
    wsod run photos/ -o out/
    """
    from wsod.datasets import read_dataset
    from wsod.report.tables import score_table
    from wsod.stages.run import run

    preset = PRESETS[given["preset"]]
    settings = replace(
        preset,
        proposals=_override(preset.proposals, mode=given["mode"], engine=given["engine"], max_boxes=given["max_boxes"]),
        features=_override(preset.features, backbone=given["backbone"], size=given["size"]),
        train=_override(preset.train, l2=given["l2"]),
        masks=None if given["no_masks"] else _override(preset.masks, segmenter=given["segmenter"]),
        refine=None if given["no_refine"] else _override(preset.refine, epochs=given["epochs"], seed=given["seed"]),
    )
    dataset = read_dataset(data, images)
    held_out = read_dataset(test, given["test_images"] or images) if test else None
    outcome = run(dataset, output, settings, held_out, given["device"], given["skip_unreadable"])
    if outcome.scores:
        click.echo(score_table("file", [(name, scores.mean) for name, scores in outcome.scores.items()]) + "\n")
    click.echo(f"The detector is {outcome.model}, and its boxes are in {output / 'detections.h5'}.")
