"""Candidate masks from SAM 2, prompted where the class maps see each picture's own classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, claim_output, digest, mark_current, remove_parts
from wsod.artifacts.models import read_model
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, keyed, run_stage
from wsod.artifacts.records import Record, read_records
from wsod.artifacts.streaming import unheld
from wsod.datasets.images import content_digest, load_image
from wsod.datasets.model import Tags
from wsod.matching.models import check_class_maps, check_features
from wsod.matching.rows import check_pixels, labelled_rows, tags_digest
from wsod.networks.weights import segmenter_folder, weights_id
from wsod.runtime.threads import thread_map
from wsod.settings import DEFAULT_DEVICE, MaskSettings

MASKS_VERSION = 2
"""Raise it when the same points and weights come to give other masks."""


def make_masks(
    model: Path,
    features: Path,
    tags: Tags,
    output: Path,
    settings: MaskSettings = MaskSettings(),
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
) -> Path:
    """Outline candidate objects in each tagged image, and write the masks file `output`, whose path is returned.

    model, features: the linear model, and the features that it was trained on.
    tags: from `Dataset.tags`.
    settings: the SAM 2 model and the size of its input.
    device: `auto`, `cpu`, or a GPU such as `cuda:1`.
    job: which shard to do.
    """
    stored, records = read_model(model), read_records(features, "features")
    check_class_maps(stored)
    check_features(stored, records)
    classes = stored.header.classes
    # A shard checks only the pictures that it reads, as it reads them.
    labelled = labelled_rows(records, tags, classes, (lambda _: slice(0)) if job.shard else slice)
    present = [np.flatnonzero(labels > 0) for labels in labelled.labels]
    tag_digests = [tags_digest(classes, labels) for labels in labelled.labels]
    catalogue = records.catalogue.subset(labelled.rows)
    recipe = [weights_id(settings.segmenter), settings.size, MASKS_VERSION]
    made_from = digest(stored.digest, labelled.rows, labelled.labels, recipe, str(catalogue.root))
    header = Header("masks", {"masks": asdict(settings)}, {"features": records.header.digest, "prompts": made_from})
    if (previous := claim_output(output, "masks")) and replace(previous, digest="") == header:
        if not job.shard:
            remove_parts(output)
        return mark_current(output)

    from wsod.networks.devices import one_image_a_core, pick_device
    from wsod.pseudo_boxes.class_maps import ClassMapper
    from wsod.pseudo_boxes.prompts import prompts_for

    mapper, images = ClassMapper.of(stored.groups), unheld(records, labelled.rows)

    def points_of(index: int) -> np.ndarray:
        if not len(present[index]) or not job.owns(catalogue.images[index]):
            return np.empty((0, 2))
        return prompts_for(mapper.scores(images[index])[present[index]])

    # The key holds the points and not the model, so a new model redoes only the images whose points it moves.
    with one_image_a_core():
        points = list(thread_map(points_of, range(len(images))))
    catalogue = keyed(catalogue, recipe, [digest(*parts) for parts in zip(points, tag_digests, strict=True)])

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        folder = segmenter_folder(settings.segmenter)

        from wsod.networks.masks import pack_masks
        from wsod.networks.segmenter import Segmenter

        segmenter = Segmenter(folder, settings.size, pick_device(device))

        def outline(index: int) -> Record:
            if len(present[index]):
                check_pixels(records, [labelled.rows[index]], [content_digest(labelled.files[index])], tags.source)
                image = load_image(labelled.files[index], settings.size)
                found = segmenter(image.image, image.size, points[index])
            else:
                found = pack_masks(np.empty((0, 1, 1), bool), np.empty(0), (1, 1))
            return {**vars(found), "sizes": images[index]["sizes"], "tags": tag_digests[index]}

        with one_image_a_core(n_images):
            yield outline

    return run_stage(output, header, catalogue, worker, job)
