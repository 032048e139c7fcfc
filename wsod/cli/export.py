from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.export import ExportFormat, ExportSettings


@click.command("export")
@click.argument("source", type=options.PATH, metavar="(RUN | DETECTIONS | MODEL)")
@click.option("--format", "form", type=click.Choice(get_args(ExportFormat)), required=True, help="What to write.")
@options.output("it: a folder for yolo, voc, voc-results and crops, else a file; - prints it")
@click.option("--min-score", type=float, help="Keep boxes from this score, not the model's thresholds; 0 keeps all.")
@click.option(
    "--labels",
    type=options.PATH,
    metavar="DATA",
    help="Give each tagged picture its own classes, and no others.  [default: for RUN, its tags]",
)
@click.option(
    "--corrections/--no-corrections", default=True, help="Put people's corrections in place of the machine's boxes."
)
@click.option("--to-correct", type=int, metavar="N", help="Write only the N pictures that are most worth correcting.")
@click.option("--masks", is_flag=True, help="yolo, coco, coco-results: outline each box's object with SAM 2.")
@click.option("--segmenter", default=ExportSettings.segmenter, help="The SAM 2 of --masks: a hub name or a folder.")
@click.option("--mask-size", default=ExportSettings.mask_size, help="SAM 2's input side; 512 is faster and coarser.")
@click.option("--ids", type=options.PATH, metavar="JSON", help="coco, coco-results: take the ids of this COCO file.")
@click.option("--val", default=ExportSettings.val, help="yolo, voc: the share of pictures to hold out.")
@click.option(
    "--url-prefix", help="label-studio: goes before each picture's path.  [default: /data/local-files/?d=FOLDER/]"
)
@click.option("--int8", is_flag=True, help="onnx: store the weights in 8 bits, for a smaller file.")
@click.option("--backbone", metavar="DIR", help="onnx: where the model's local backbone is, if it has moved.")
@options.device
@options.images
def command(
    source: Path,
    form: ExportFormat,
    output: Path,
    labels: Path | None,
    ids: Path | None,
    images: Path | None,
    **settings: Any,
) -> None:
    """Write boxes, masks, crops, counts or the model for other tools.

    RUN is the folder of `wsod run`. It gives people's boxes exactly, and elsewhere the best that agree with the tags.

    \b
    wsod export out/ --format yolo -o yolo/
    wsod export out/ --format label-studio --to-correct 30 -o tasks.json
    wsod export out/test-detections.h5 --format coco-results --min-score 0 -o results.json
    wsod export out/model.h5 --format onnx -o model.onnx
    """
    from wsod.stages.export import export

    export(source, output, form, ExportSettings(**settings), labels, ids, images)
