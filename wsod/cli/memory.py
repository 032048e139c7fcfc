"""The --memory option of the training commands."""

import re

import click


def _parse_size(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:I?B)?", value.strip().upper())):
        raise click.BadParameter("write a size with its unit, such as 800M or 16G.")
    return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))


memory = click.option(
    "--memory",
    metavar="SIZE",
    callback=_parse_size,
    help="The cap on this process's memory, such as 16G; features beyond it are streamed. "
    "By default, most of what the machine or the job allows.",
)
