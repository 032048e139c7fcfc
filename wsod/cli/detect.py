from pathlib import Path
from typing import Any, get_args

import click

from wsod.cli import options
from wsod.settings.detect import DEFAULT_TOP, DetectSettings, DrawSettings, Search


@click.command("detect")
@click.argument("model", type=options.PATH)
@click.argument(
    "sources", type=options.PATH, nargs=-1, required=True, metavar="(FEATURES | DATA | IMAGE... | VIDEO... | camera:N)"
)
@options.output("all boxes (.h5) or the confident ones (.csv). Without it, those are printed as CSV", required=False)
@click.option("--size", type=int, help="The long side of the backbone's input, in pixels. By default, the model's.")
@click.option(
    "--tile",
    type=int,
    help="Work on overlapping tiles of this many pixels, and merge their boxes; 0 for none. By default, the model's.",
)
@click.option(
    "--top",
    type=int,
    help=f"The most boxes for each picture and class; 1 keeps the best. By default, {DEFAULT_TOP} for each tile.",
)
@click.option("--nms", default=DetectSettings.nms, help="The highest IoU between two boxes of a class.")
@click.option(
    "--search",
    type=click.Choice(get_args(Search)),
    default=DetectSettings.search,
    help="What a linear model scores: its proposals, or every window of the grid.",
)
@click.option("--labels", type=options.PATH, metavar="DATA", help="Keep only the classes each picture is tagged with.")
@click.option(
    "--draw",
    type=options.PATH,
    metavar="DIR",
    help="Write the pictures or videos with their boxes here. For one video, a name such as drawn.mp4 works too.",
)
@click.option("--heat-maps", is_flag=True, help="With --draw, also show where the model sees each class it found.")
@click.option("--masks", is_flag=True, help="With --draw, also outline the object in each box with SAM 2.")
@click.option("--segmenter", default=DrawSettings.segmenter, help="The SAM 2 of --masks: a hub name or a folder.")
@click.option("--font", type=options.PATH, metavar="FILE", help="For labels in a script that no installed font has.")
@click.option(
    "--min-score", type=click.FloatRange(0, 1), help="List and draw boxes from this score, not their class's threshold."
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
    draw: Path | None,
    heat_maps: bool,
    masks: bool,
    segmenter: str,
    font: Path | None,
    min_score: float | None,
    backbone: str | None,
    device: str,
    images: Path | None,
    shard: tuple[int, int] | None,
    skip_unreadable: bool,
    **settings: Any,
) -> None:
    """Put boxes on pictures or videos with a trained model.

    MODEL is a model.h5, or a model.onnx from `wsod export`.

    \b
    wsod detect model.h5 photo.jpg
    wsod detect model.h5 photos/ -o boxes.csv --draw drawn/
    wsod detect model.h5 aerial.tif --tile 600
    wsod detect model.onnx clip.mp4 --draw drawn.mp4
    wsod detect model.h5 features.h5 -o detections.h5
    """
    from wsod.artifacts.per_image import Job
    from wsod.datasets import read_dataset
    from wsod.stages.detect import detect

    detect(
        model,
        sources,
        output or Path("-"),
        DetectSettings(**settings),
        read_dataset(labels, images).tags() if labels else None,
        device,
        Job(shard, skip_unreadable),
        backbone,
        min_score=min_score,
        draw=draw,
        drawing=DrawSettings(heat_maps, font, masks, segmenter),
        images=images,
    )
