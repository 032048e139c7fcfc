import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.errors import UserError
from wsod.settings.detect import DetectSettings, Search


@click.command("detect")
@click.argument("model", type=options.PATH)
@click.argument("sources", type=options.PATH, nargs=-1, required=True, metavar="(FEATURES | DATA | IMAGE...)")
@options.output("detections.h5. Without it, confident boxes are printed as CSV", required=False)
@click.option(
    "--top", default=DetectSettings.top, help="The most boxes for each picture and class; 1 keeps the argmax."
)
@click.option("--nms", default=DetectSettings.nms, help="The highest IoU between two boxes of a class.")
@click.option(
    "--search",
    type=click.Choice(get_args(Search)),
    default=DetectSettings.search,
    help="What a linear model scores: its proposals, or every window of the grid.",
)
@click.option("--labels", type=options.PATH, metavar="DATA", help="Keep only the classes each picture is tagged with.")
@click.option("--draw", "drawn", type=options.PATH, metavar="DIR", help="Write the pictures with their boxes here.")
@click.option("--heat-maps", is_flag=True, help="With --draw, also show where the model sees each class it found.")
@click.option("--font", type=options.PATH, metavar="FILE", help="For labels in a script that no installed font has.")
@click.option(
    "--min-score", type=click.FloatRange(0, 1), help="Print and draw from this score, not the model's threshold."
)
@click.option("--backbone", metavar="DIR", help="Where the model's local backbone is, if it has moved.")
@options.device
@options.images
@options.shard
@options.skip_unreadable
def command(
    model: Path,
    sources: tuple[Path, ...],
    output: Path | None,
    labels: Path | None,
    drawn: Path | None,
    heat_maps: bool,
    font: Path | None,
    min_score: float | None,
    backbone: str | None,
    device: str,
    images: Path | None,
    shard: tuple[int, int] | None,
    skip_unreadable: bool,
    **settings: Any,
) -> None:
    """Put boxes on pictures with a trained model.

    \b
    wsod detect model.h5 photo.jpg
    wsod detect model.h5 photos/ --draw drawn/ --heat-maps
    wsod detect model.h5 features.h5 -o detections.h5
    """
    from wsod.artifacts.detections import confident_detections
    from wsod.artifacts.files import is_hdf5, parts_folder, read_header
    from wsod.artifacts.per_image import Job
    from wsod.artifacts.records import read_records
    from wsod.datasets import Dataset, from_images, read_dataset
    from wsod.datasets.results import write_csv
    from wsod.matching.images import check_images, image_root
    from wsod.report.drawing import claim_folder
    from wsod.report.fonts import labels_for
    from wsod.stages.detect import detect
    from wsod.stages.draw import draw, heat_maps_of, model_with_class_maps

    if shard and (drawn or not output):
        raise UserError(
            "A shard leaves only parts.\nPass -o with --shard, and leave --draw for the call that assembles."
        )
    if (heat_maps or font) and not drawn:
        raise UserError("--heat-maps and --font change what is drawn.\nAdd --draw DIR.")
    mapped = model_with_class_maps(model) if heat_maps else None
    names = labels_for(read_header(model, "model").classes, font) if drawn else None
    source: Path | Dataset
    if len(sources) > 1:
        source = from_images(sources)
    elif is_hdf5(sources[0]) or parts_folder(sources[0]).is_dir():
        source = sources[0]
    else:
        source = read_dataset(sources[0], images)
    tags = read_dataset(labels, images).tags() if labels else None
    if drawn:
        claim_folder(drawn)

    with TemporaryDirectory() as scratch:
        path = output or Path(scratch, "detections.h5")
        job = Job(shard, skip_unreadable, announce=output is not None)
        detect(model, source, path, DetectSettings(**settings), tags, device, job, backbone)
        if output and not drawn:
            return
        records = read_records(path, "detections")
        confident = confident_detections(records, min_score)
    if not output:
        write_csv(confident, sys.stdout)
    if drawn:
        features = source if isinstance(source, Path) else None
        maps = heat_maps_of(mapped, features, device, backbone) if mapped else None
        root = image_root(records, images if features else None)
        if features:
            check_images(records, root)
        draw(confident, root, drawn, names, maps)
