import json
from pathlib import Path

import click

from wsod.cli import options


@click.command("eval")
@click.argument("detections", type=options.PATH)
@click.option("--truth", type=options.PATH, required=True, metavar="DATA", help="The true boxes, or only tags.")
@click.option(
    "--json", "json_path", type=options.PATH, metavar="FILE", help="Also write the figures here; - prints only them."
)
@click.option(
    "--coco/--no-coco", default=None, help="Add COCO AP, by pycocotools.  [default: where the truth is a COCO JSON]"
)
@options.images
def command(detections: Path, truth: Path, json_path: Path | None, coco: bool | None, images: Path | None) -> None:
    """Score detections: CorLoc, AP and kinds of miss.

    DETECTIONS is detections.h5, a CSV as `detect` prints it, COCO results or a folder of VOC result files.

    \b
    wsod eval detections.h5 --truth VOC2007/ImageSets/Main/test.txt
    """
    from wsod.artifacts.outputs import claim_file, text_file
    from wsod.datasets import read_dataset
    from wsod.evaluation.coco import INSTALL, has_pycocotools
    from wsod.report.tables import coco_table, kinds_table, score_table
    from wsod.stages.evaluate import evaluate

    if json_path and json_path != Path("-"):
        claim_file(json_path, r'\{\s*"map": ', "a file of figures")
    dataset = read_dataset(truth, images)
    by_default = coco is None and bool(dataset.category_ids)
    evaluation = evaluate(detections, dataset, bool(coco) or (by_default and has_pycocotools()))
    if by_default and not has_pycocotools():
        evaluation.notes.append(f"COCO AP needs pycocotools. {INSTALL}")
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
