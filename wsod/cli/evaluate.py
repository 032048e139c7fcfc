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
@options.images
def command(detections: Path, truth: Path, json_path: Path | None, images: Path | None) -> None:
    """Score detections: CorLoc, AP and kinds of miss.

    DETECTIONS is detections.h5, a CSV as `detect` prints it, or a folder of VOC result files.

    \b
    wsod eval detections.h5 --truth VOC2007/ImageSets/Main/test.txt
    """
    from wsod.artifacts.files import is_hdf5
    from wsod.datasets import read_dataset
    from wsod.report.tables import kinds_table, score_table
    from wsod.stages.evaluate import evaluate

    if json_path and (is_hdf5(json_path) or json_path.resolve() in (detections.resolve(), truth.resolve())):
        raise UserError(f"--json would overwrite {json_path}.\nChoose another file.")
    evaluation = evaluate(detections, read_dataset(truth, images))
    text = json.dumps(evaluation.as_json(), indent=2)
    if json_path == Path("-"):
        click.echo(text)
        return
    click.echo(score_table("class", [*evaluation.classes.items(), ("mean", evaluation.mean)]))
    if evaluation.mean.argmax_boxes:
        click.echo("\n" + kinds_table(evaluation.mean))
    for note in evaluation.notes:
        click.echo("\n" + note)
    if json_path:
        json_path.parent.mkdir(parents=True, exist_ok=True)
        json_path.write_text(text + "\n", encoding="utf-8")
