"""Turn another tool's proposals or region features into an artifact."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.files import Header, digest
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.artifacts.records import Record
from wsod.boxes import area, clip
from wsod.datasets import read_dataset
from wsod.datasets.images import content_digest, image_size, load_image
from wsod.datasets.imports import open_import
from wsod.datasets.imports.arrays import ranking, table, vectors_of
from wsod.datasets.imports.conventions import check_fit, converted
from wsod.datasets.imports.matching import match_images
from wsod.datasets.imports.npz import files_in
from wsod.datasets.model import Dataset
from wsod.errors import UserError
from wsod.runtime.threads import thread_map
from wsod.settings.imports import ImportSettings


def import_file(
    path: Path | str, dataset: Dataset | Path | str, output: Path | str, settings: ImportSettings, job: Job = WHOLE_JOB
) -> Path:
    """Write a features file if the format has vectors, and a proposals file otherwise. Returns its path.

    path: the other tool's file.
    dataset: the images that it describes, or their path.
    settings: the file's format and its way to write a box.
    job: whether to go on past unreadable images.
    """
    path, output = Path(path), Path(output)
    dataset = dataset if isinstance(dataset, Dataset) else read_dataset(dataset)
    with open_import(path, settings.format) as imported:
        indices, images = match_images(path, imported, dataset), dataset.paths
        places = [f"{path} (at {image})" for image in images]
        raws = [table(place, "boxes", imported.boxes, index, 4) for place, index in zip(places, indices, strict=True)]
        sizes = list(thread_map(image_size, [dataset.root / image for image in images]))
        known = [row for row, size in enumerate(sizes) if size]
        check_fit(
            path, [images[i] for i in known], [raws[i] for i in known], list(filter(None, sizes)), settings.convention
        )

        stored: dict[str, Any] = {"proposals": {"imported": settings.format}}
        first = vectors_of(places[0], imported, indices[0], len(raws[0]), None)
        if first:
            stored["features"] = {"pooling": "crop", "imported": settings.format, "flip": "mirror_vectors" in first}
            stored["backbone_id"] = f"imported:{first['vectors'].shape[1]}"

        def compute(row: int) -> Record:
            size = sizes[row] or load_image(dataset.root / images[row], 1).size  # which says why it is unreadable
            boxes = clip(converted(raws[row], settings.convention), size)
            if first:
                fields = {"boxes": boxes, **vectors_of(places[row], imported, indices[row], len(boxes), first)}
                if not len(kept := np.flatnonzero(area(boxes) > 0)[: settings.max_boxes]):
                    raise UserError(f"{places[row]} has only boxes of no area.\nLeave that picture out of the data.")
                return {"sizes": np.array(size, np.int64), **{name: rows[kept] for name, rows in fields.items()}}
            if imported.scores is not None:
                boxes = boxes[ranking(places[row], imported, indices[row], len(boxes))]
            boxes = np.vstack([[0, 0, *size], boxes[area(boxes) > 0]]).astype(np.float32)
            distinct = np.sort(np.unique(boxes.view("V16"), return_index=True)[1])
            return {"sizes": np.array(size, np.int64), "boxes": boxes[distinct[: settings.max_boxes]]}

        @contextmanager
        def worker(_: int) -> Iterator[Compute]:
            yield compute

        source = digest(list(thread_map(content_digest, files_in(path) if path.is_dir() else [path])))
        catalogue = keyed(catalogue_of(dataset, job), [source, stored, asdict(settings)], indices)
        header = Header("features" if first else "proposals", stored, {"file": source})
        return run_stage(output, header, catalogue, worker, job)
