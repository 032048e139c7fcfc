from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.export import ExportFormat, ExportSettings


@click.command("export")
@click.argument("detections", type=options.PATH)
@click.option("--format", "form", type=click.Choice(get_args(ExportFormat)), required=True, help="What to write.")
@options.output("it: a folder for yolo, voc and voc-results, else a file")
@click.option("--min-score", type=float, help="Keep boxes from this score, not the model's threshold; 0 keeps all.")
@click.option(
    "--labels", type=options.PATH, metavar="DATA", help="Give each tagged picture its own classes, and no others."
)
@click.option("--ids", type=options.PATH, metavar="JSON", help="coco, coco-results: take the ids of this COCO file.")
@click.option("--val", default=ExportSettings.val, help="yolo, voc: the share of pictures to hold out.")
@click.option("--url-prefix", default=ExportSettings.url_prefix, help="label-studio: goes before each picture's path.")
@options.images
def command(
    detections: Path,
    form: ExportFormat,
    output: Path,
    labels: Path | None,
    ids: Path | None,
    images: Path | None,
    **settings: Any,
) -> None:
    """Write boxes as YOLO, COCO, VOC, Label Studio or CSV.

    \b
    wsod export out/detections.h5 --format yolo --labels photos/ -o yolo/
    wsod export out/test-detections.h5 --format coco-results --min-score 0 -o results.json
    """
    from wsod.datasets import read_dataset
    from wsod.stages.export import export

    tags = read_dataset(labels, images).tags() if labels else None
    coco = read_dataset(ids, images) if ids else None
    export(detections, output, form, ExportSettings(**settings), tags, coco, images)
