import click

from wsod.cli import options
from wsod.settings import PRESETS


@click.command("download")
@options.preset
@options.backbone
@options.segmenter
@options.no_masks
def command(preset: str, backbone: str | None, segmenter: str | None, no_masks: bool) -> None:
    """Fetch a run's weights, for nodes without a network.

    They go into the Hugging Face cache, which HF_HOME moves. Each one's folder is printed.

    \b
    wsod download --preset best
    """
    from wsod.stages.download import download

    for name, folder in download(
        PRESETS[preset].varied(backbone=backbone, segmenter=segmenter, no_masks=no_masks)
    ).items():
        click.echo(f"{name}\t{folder}")
