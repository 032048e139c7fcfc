"""Stage 4: candidate masks from SAM 2, prompted where the class maps see each picture's own classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.models import read_model
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, keyed, run_stage
from wsod.artifacts.records import Record, read_records
from wsod.datasets.images import content_digest, load_image
from wsod.datasets.model import Tags
from wsod.matching.models import check_class_maps, check_features
from wsod.matching.rows import check_pixels, labelled_rows, tags_digest
from wsod.networks.weights import segmenter_folder, weights_id
from wsod.settings import DEFAULT_DEVICE, MaskSettings


def make_masks(
    model: Path,
    features: Path,
    tags: Tags,
    output: Path,
    settings: MaskSettings = MaskSettings(),
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
) -> Path:
    stored, records = read_model(model), read_records(features, "features")
    check_class_maps(stored)
    check_features(stored, records)
    classes = stored.header.classes
    # A shard checks only the pictures that it reads, as it reads them.
    labelled = labelled_rows(records, tags, classes, (lambda _: slice(0)) if job.shard else slice)
    present = [np.flatnonzero(labels > 0) for labels in labelled.labels]
    own_tags = [tags_digest(classes, labels) for labels in labelled.labels]
    # The model's weights are no part of the key. Masks are only candidates, and stay good when more
    # pictures shift the class maps a little; `refine` chooses among them with the maps of its own model.
    recipe = [
        asdict(replace(settings, segmenter=weights_id(settings.segmenter))),
        stored.settings.backbone_id,
    ]
    catalogue = keyed(records.catalogue.subset(labelled.rows), recipe, own_tags)

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        folder = segmenter_folder(settings.segmenter)

        from wsod.networks.devices import one_image_a_core, pick_device
        from wsod.networks.masks import pack_masks
        from wsod.networks.segmenter import Segmenter
        from wsod.pseudo_boxes.class_maps import ClassMapper
        from wsod.pseudo_boxes.prompts import prompts_for

        mapper, segmenter = (ClassMapper.of(stored.groups), Segmenter(folder, settings.size, pick_device(device)))

        def outline(index: int) -> Record:
            image = records[labelled.rows[index]]
            if len(present[index]):
                check_pixels(records, [labelled.rows[index]], [content_digest(labelled.files[index])], tags.source)
                picture = load_image(labelled.files[index], settings.size)
                found = segmenter(picture.image, picture.size, prompts_for(mapper.scores(image)[present[index]]))
            else:
                found = pack_masks(np.empty((0, 1, 1), bool), np.empty(0), (1, 1))
            return {**vars(found), "sizes": image["sizes"], "tags": own_tags[index]}

        with one_image_a_core(n_images):
            yield outline

    inputs = {"features": records.header.digest}
    return run_stage(output, Header("masks", {"masks": asdict(settings)}, inputs), catalogue, worker, job)
