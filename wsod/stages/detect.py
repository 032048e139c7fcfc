"""Apply a model to stored features, or straight to images or videos."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.files import Header, is_hdf5, parts_folder
from wsod.artifacts.models import StoredModel
from wsod.artifacts.outputs import claim_file, is_stream, text_file
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.artifacts.records import Record, Records, read_records
from wsod.datasets import from_images, read_dataset
from wsod.datasets.images import SUFFIXES as IMAGE_SUFFIXES
from wsod.datasets.model import Dataset, Tags
from wsod.datasets.results import write_csv
from wsod.datasets.video import SUFFIXES as VIDEO_SUFFIXES
from wsod.datasets.video import is_video
from wsod.detectors.loading import AnyModel, ImageDetector, open_model, record_detector, stored_only
from wsod.errors import UserError
from wsod.matching.images import check_images, image_root
from wsod.matching.models import check_features, trained_on
from wsod.matching.rows import labels_by_row
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, DetectSettings, DrawSettings
from wsod.settings.checks import require
from wsod.stages.draw import Drawing
from wsod.stages.video import detect_in_videos

OTHER_FORMATS = {
    *".json .jsonl .txt .tsv .xml .yaml .yml .xlsx .xls .html .onnx .npz .npy .pkl .pt .mat .parquet .zip".split(),  # noqa: SIM905
    *IMAGE_SUFFIXES,
    *VIDEO_SUFFIXES,
}
"""Suffixes under which an HDF5 file would mislead."""


def detect(
    model: Path,
    source: Path | Sequence[Path] | Dataset,
    output: Path,
    settings: DetectSettings = DetectSettings(),
    tags: Tags | None = None,
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
    backbone: str | None = None,
    *,
    min_score: float | None = None,
    draw: Path | None = None,
    drawing: DrawSettings = DrawSettings(),  # noqa: B008
    images: Path | None = None,
) -> Path:
    """Put boxes on images. Returns `output`.

    model: a model.h5 or model.onnx.
    source: a features file, a data set or its path, image files, video files, or `camera:N`.
    output: a detections file, which keeps the unsure boxes too; or for the confident ones, a .csv file or `-`.
    settings: how boxes are found and chosen.
    tags: with these, an image keeps only the classes that it is tagged with.
    device: where the networks run.
    job: the shard to compute, and whether to skip unreadable images.
    backbone: where the model's backbone is now, if it was a local folder that has moved.
    min_score: takes the place of the classes' thresholds in the CSV and the drawings.
    draw, drawing: the folder for the images or videos with their boxes, and what to draw.
    images: where the images of `source` are, if not in the usual place.
    """
    as_csv = output.suffix.lower() == ".csv" or is_stream(output)
    require(0 <= (min_score or 0) <= 1, "min-score", min_score, "from 0 to 1")
    if job.shard and (draw or as_csv):
        raise UserError(
            "A shard leaves only parts.\n"
            "Pass -o detections.h5 with --shard, and leave --draw and CSV for the call that assembles."
        )
    if not as_csv and output.suffix.lower() in OTHER_FORMATS:
        raise UserError(
            f"{output} is the name of a format that `detect` does not write.\n"
            "Pass a name that ends in .csv, or one that ends in .h5 and convert that with `wsod export`.\n"
            "To see the boxes on the pictures or the video, pass --draw."
        )
    if drawing != DrawSettings() and not draw:
        raise UserError(
            "--heat-maps, --masks and --font change what is drawn.\n"
            "Add --draw DIR. For outlines as polygons, pass -o detections.h5, and --masks to `wsod export`."
        )
    if as_csv:
        claim_file(output, what="a table of boxes")
    stored = open_model(model, settings)
    paths = [] if isinstance(source, Dataset) else [source] if isinstance(source, Path) else list(source)
    if any(map(is_video, paths)):
        _check_for_videos(paths, as_csv, tags, drawing)
        load = partial(ImageDetector, stored, settings, device, backbone)
        detect_in_videos(stored, load, paths, output, min_score, draw, drawing)
        return output
    if draw and is_video(draw):
        raise UserError(f"{draw} is the name of a video, but pictures are drawn one by one.\nPass a folder to --draw.")

    data = source if isinstance(source, Dataset) else _read_source(paths, images)
    features = data if isinstance(data, Records) else None
    drawn = Drawing(draw, stored.header.classes, drawing, stored) if draw else None
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "detections.h5") if as_csv else output
        _store(stored, data, path, settings, tags, device, replace(job, announce=job.announce and not as_csv), backbone)
        if as_csv:
            with text_file(output) as stream:
                write_csv(confident := confident_detections(read_records(path, "detections"), min_score), stream)
            if not is_stream(output):
                log.info("Wrote %s: %d boxes in %d pictures.", output, len(confident.boxes), len(confident.images))
        if drawn:
            records = read_records(path, "detections")
            root = image_root(records, None if features is None else images)
            if features is not None:
                check_images(records, root)
            drawn.write(records, root, min_score, features, settings, device, backbone)
    return output


def _check_for_videos(paths: Sequence[Path], as_csv: bool, tags: Tags | None, drawing: DrawSettings) -> None:
    if not all(map(is_video, paths)):
        raise UserError("Videos and pictures give different tables.\nPass them in separate calls.")
    if not as_csv:
        raise UserError("The boxes of a video are written as CSV.\nPass -o boxes.csv, or leave -o out to print them.")
    if tags or drawing.heat_maps or drawing.masks:
        raise UserError("--labels, --heat-maps and --masks are for pictures.\nLeave them out for a video.")


def _read_source(paths: Sequence[Path], images: Path | None) -> Records | Dataset:
    if not paths:
        raise UserError("The list of pictures is empty.\nPass at least one.")
    if len(paths) > 1:
        return from_images(paths)
    if is_hdf5(paths[0]) or parts_folder(paths[0]).is_dir():
        return read_records(paths[0], "features")
    return read_dataset(paths[0], images)


def _store(
    model: AnyModel,
    data: Records | Dataset,
    output: Path,
    settings: DetectSettings,
    tags: Tags | None,
    device: str,
    job: Job,
    backbone: str | None,
) -> None:
    """Bring the detections file `output` up to date, for features or a data set."""
    inputs, classes = {"model": model.digest}, model.header.classes
    if isinstance(data, Records):
        stored = stored_only(model, "work on stored features")
        check_features(stored, data)
        if settings.size is not None or settings.tile is not None:
            raise UserError(f"{data.path} was made at a fixed scale.\nPass the pictures to use --size or --tile.")
        catalogue, inputs["features"] = data.catalogue, data.header.digest
    else:
        catalogue = catalogue_of(data, job)
    tagged: Sequence[list[int] | None] = [None] * len(catalogue.images)
    if tags:
        tagged = [
            np.flatnonzero(labels > 0).tolist() for labels in labels_by_row(catalogue, tags, classes, complete=True)
        ]
    chosen = {name: value for name, value in asdict(settings).items() if value is not None}
    catalogue = keyed(catalogue, [model.digest, chosen], list(zip(catalogue.keys, tagged, strict=True)))
    about = {
        "detect": chosen,
        "threshold": model.threshold,
        "thresholds": model.thresholds.tolist(),
        "labelled": tags is not None,
    }

    marks = (
        trained_on(model, catalogue.digests) if isinstance(model, StoredModel) and "training" in model.groups else None
    )

    def marked(row: int, record: Record) -> Record:
        """`eval` leaves out the copies of training images."""
        return record if marks is None else record | {"trained_on": marks[row]}

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        if isinstance(data, Records):
            from wsod.networks.devices import one_image_a_core

            find = record_detector(stored, settings, device)
            with one_image_a_core(n_images):
                yield lambda row: marked(row, find(data[row], tagged[row]))
        else:
            detector = ImageDetector(model, settings, device, backbone)
            with detector.sharing_cores(n_images):
                yield lambda row: marked(row, detector(catalogue.root / catalogue.images[row], tagged[row]))

    run_stage(output, Header("detections", about, inputs, classes=classes), catalogue, worker, job)
