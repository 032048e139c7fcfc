"""Options that several commands share."""

import re
from pathlib import Path
from typing import Any

import click

from wsod.settings import DEFAULT_DEVICE, DEFAULT_PRESET, PRESETS

PATH = click.Path(path_type=Path, readable=False)


def output(what: str, required: bool = True) -> Any:
    return click.option("-o", "--output", type=PATH, required=required, help=f"Where to write {what}.")


def _parse_shard(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", value)):
        raise click.BadParameter("write it as I/N, such as 0/8.")
    return int(match[1]), int(match[2])


def _parse_size(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:I?B)?", value.strip().upper())):
        raise click.BadParameter("write a size with its unit, such as 800M or 16G.")
    return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))


labels = click.option("--labels", type=PATH, required=True, metavar="DATA", help="The tags. Boxes in it are not used.")
boxes = click.option(
    "--boxes", type=PATH, metavar="DATA", help="Boxes that a person drew or corrected, for some of the pictures."
)
images = click.option("--images", type=PATH, metavar="DIR", help="Where the pictures are, if not in the usual place.")
device = click.option(
    "--device", default=DEFAULT_DEVICE, help="cpu, cuda, cuda:1, ...; auto takes a GPU if there is one."
)
shard = click.option(
    "--shard", metavar="I/N", callback=_parse_shard, help="Compute share I of N (from 0) as parts, and stop."
)
skip_unreadable = click.option("--skip-unreadable", is_flag=True, help="Go on past broken pictures, and record them.")
memory = click.option(
    "--memory",
    metavar="SIZE",
    callback=_parse_size,
    help="The cap on this process's memory, such as 16G; features beyond it are streamed. "
    "By default, most of what the machine or the job allows.",
)

preset = click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default=DEFAULT_PRESET,
    help="Trade time for accuracy: fast takes the least time.",
)
no_masks = click.option("--no-masks", is_flag=True, help="Use no segmentation model, as the classic protocol demands.")
no_box_prior = click.option(
    "--no-box-prior", is_flag=True, help="Use no network that was pretrained on boxes. --no-masks implies it."
)
box_prior = click.option(
    "--box-prior", metavar="NAME", help="The OWL-ViT or OWLv2 model that suggests boxes: a hub name, or a local folder."
)
backbone = click.option(
    "--backbone",
    metavar="NAME",
    help="The network that looks at the pictures: a timm name, or a local folder. The preset sets the default.",
)
segmenter = click.option(
    "--segmenter",
    metavar="NAME",
    help="The SAM 2 model that outlines objects: a hub name, or a local folder. The preset sets the default.",
)
