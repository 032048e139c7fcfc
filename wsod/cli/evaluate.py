import json
from pathlib import Path

import click

from wsod.cli import options
from wsod.errors import UserError


@click.command("eval")
@click.argument("detections", type=options.PATH)
@click.option("--truth", type=options.PATH, required=True, metavar="DATA", help="The true boxes, or only tags.")
@click.option(
    "--json", "json_path", type=options.PATH, metavar="FILE", help="Also write the figures here; - prints only them."
)
@click.option(
    "--coco/--no-coco", default=None, help="Add COCO's twelve figures.  [default: where the truth is a COCO JSON]"
)
@click.option(
    "--training",
    type=options.PATH,
    metavar="DATA",
    help="Leave byte copies of these pictures out of the scores.  [default: those that the model was trained on]",
)
@click.option("--keep-training", is_flag=True, help="Score every picture, also those that the model was trained on.")
@options.images
def command(
    detections: Path,
    truth: Path,
    json_path: Path | None,
    coco: bool | None,
    training: Path | None,
    keep_training: bool,
    images: Path | None,
) -> None:
    """Score detections: CorLoc, AP and kinds of miss.

    DETECTIONS is detections.h5, a CSV as `detect` prints it, COCO results or a folder of VOC result files.

    \b
    wsod eval detections.h5 --truth VOC2007/ImageSets/Main/test.txt
    """
    from wsod.artifacts.outputs import claim_file, text_file
    from wsod.datasets import read_dataset
    from wsod.matching.matcher import Listing
    from wsod.report.tables import coco_table, kinds_table, score_table
    from wsod.stages.evaluate import evaluate

    if training and keep_training:
        raise UserError("--training leaves out what --keep-training keeps.\nPass only one of them.")
    if json_path:
        claim_file(json_path, r'\{\s*"map": ', "a file of figures")
    dataset = read_dataset(truth, images)
    digests = () if keep_training else Listing.on_disk(read_dataset(training)).digests if training else None
    evaluation = evaluate(detections, dataset, bool(dataset.category_ids) if coco is None else coco, training=digests)
    text = json.dumps(evaluation.as_json(), indent=2)
    if json_path == Path("-"):
        click.echo(text)
        return
    click.echo(score_table("class", [*evaluation.classes.items(), ("mean", evaluation.mean)]))
    if evaluation.mean.argmax_boxes:
        click.echo("\n" + kinds_table(evaluation.mean))
    if evaluation.coco:
        click.echo("\n" + coco_table(evaluation.coco))
    for note in evaluation.notes:
        click.echo("\n" + note)
    if json_path:
        with text_file(json_path) as stream:
            print(text, file=stream)
