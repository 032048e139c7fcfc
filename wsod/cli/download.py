from typing import Any

import click

from wsod.cli import options
from wsod.settings import PRESETS


@click.command("download")
@options.preset
@options.backbone
@options.segmenter
@options.box_prior
@options.no_masks
@options.no_box_prior
def command(preset: str, **changes: Any) -> None:
    """Fetch a run's weights, for nodes without a network.

    They go into the Hugging Face cache, which HF_HOME moves. Each one's folder is printed.

    \b
    wsod download --preset best
    """
    from wsod.stages.download import download

    for name, folder in download(PRESETS[preset].varied(**changes)).items():
        click.echo(f"{name}\t{folder}")
