"""Stage 3: fit a linear model over windows, and the class maps."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.files import Header, claim_output, digest, mark_current, remove_parts
from wsod.artifacts.models import StoredModel, write_model
from wsod.artifacts.records import Records, read_records
from wsod.artifacts.streaming import stream, unheld
from wsod.datasets.model import Dataset, Objects, Tags
from wsod.errors import UserError
from wsod.linear.ranks import Ranks
from wsod.matching.models import training_group
from wsod.matching.rows import Labelled, check_trainable, labelled_rows
from wsod.matching.truth import boxed_images
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, TrainSettings


def train(
    features: Path | str,
    tags: Tags,
    output: Path | str,
    settings: TrainSettings = TrainSettings(),
    *,
    device: str = DEFAULT_DEVICE,
    memory: int | None = None,
    boxes: Dataset | None = None,
    need_negatives: bool = True,
) -> Path:
    """Fit a linear model over each image's windows, and write it to `output`, which is returned.

    features: a file that `make_features` wrote. tags: those of its images, from `Dataset.tags`.
    settings: the method and its options. device: "auto", or a torch device such as "cpu" or "cuda:1".
    memory: the most bytes that this process may hold. Features that do not fit are read anew at each pass.
    boxes: the true boxes. The structured method needs them, and no other takes them.
    need_negatives: whether to refuse a class that every image holds. Its scores would say nothing about it.

    Under torchrun, every rank calls this, and rank 0 writes.
    """
    features, output = Path(features), Path(output)
    if (boxes is None) == (settings.method == "structured"):
        raise UserError(
            "The structured method needs true boxes, and no other takes them.\nChange `boxes` or the method."
        )
    records, ranks = read_records(features, "features"), Ranks.of_process()
    settings = settings.for_features(features, records.arrays)
    if ranks.count > 1 and settings.method != "soft-latent":
        raise UserError(f"--method {settings.method} runs in one process.\nStart it without torchrun.")
    check_trainable(tags.source, tags.classes, tags.labels, need_negatives)
    labelled = labelled_rows(records, tags, tags.classes, ranks.share if ranks.count > 1 else slice)
    check_trainable(tags.source, tags.classes, labelled.labels, need_negatives)  # again: skipped pictures are gone now

    inputs = {"features": records.header.digest, "tags": digest(labelled.rows, labelled.labels, tags.classes)}
    truths = boxed_images(boxes, records, labelled, tags.classes) if boxes else {}
    if truths:
        inputs["boxes"] = digest(list(truths), *(array for truth in truths.values() for array in vars(truth).values()))
    if len(settings.insets(records.arrays)) > 1:
        inputs["starts"] = "whole image and middle"
    settings = settings.for_images(len(truths) or len(labelled.rows))
    stored = {**records.header.settings, "train": settings.stored()}
    header = Header("model", stored, inputs, digest(stored, inputs), tags.classes)
    with ranks.joined():
        ours = np.frombuffer(header.digest.encode(), np.uint8)
        if ranks.total(ranks.from_leader(ours) != ours).any():
            raise UserError("The ranks were given different features, tags or settings.\nGive all the same command.")
        if ranks.from_leader(np.array(ranks.leads and claim_output(output, "model") == header)):
            if ranks.leads:
                remove_parts(output)
                mark_current(output)
            return output
        checkpoints = Checkpoints(output, header)
        threshold, groups = _fit(records, labelled, truths, settings, device, memory, ranks, checkpoints)
        if ranks.leads:
            groups |= training_group(records.catalogue, labelled.rows)
            write_model(StoredModel(output, header, threshold, groups))
            checkpoints.clear()
            log.info("Wrote %s: %d classes, from %d images.", output, len(tags.classes), len(labelled.rows))
        ranks.total(np.zeros(1))  # no rank succeeds before the model is there
    return output


def _fit(
    records: Records,
    labelled: Labelled,
    truths: dict[int, Objects],
    settings: TrainSettings,
    device: str,
    memory: int | None,
    ranks: Ranks,
    checkpoints: Checkpoints,
) -> tuple[float, dict[str, dict[str, np.ndarray]]]:
    from wsod.detectors.thresholds import best_threshold, squash
    from wsod.linear.fitting import Fitting, device_of, working_bytes
    from wsod.linear.scaling import Scaling
    from wsod.linear.scorer import LinearScorer, stored_field
    from wsod.linear.soft_latent import NonFiniteScore
    from wsod.runtime.sampling import sampled

    where, labels, field = device_of(device, ranks), labelled.labels, stored_field(records.arrays)
    reserve = working_bytes(settings, labels, records)
    fields = [name for name in records.arrays if settings.uses_mirrors or not name.startswith("mirror_")]
    fields = [name for name in fields if not name.endswith("details")]
    share = range(len(labels))[ranks.share(len(labels))]
    images = dict(zip(share, stream(records, [labelled.rows[i] for i in share], memory, fields, reserve), strict=True))
    scaling = Scaling.fit(image[field] for image in unheld(records, sampled(labelled.rows)))

    fitting = Fitting(images, labels, scaling, settings, where, ranks, checkpoints)
    methods: dict[str, Callable[[], LinearScorer]] = {
        "soft-latent": fitting.soft_latent,
        "whole-image": fitting.whole_image,
        "latent": fitting.latent,
        "structured": partial(fitting.structured, truths),
    }
    try:
        scorers = {"windows": methods[settings.method]()}
        if settings.class_maps:
            scorers["cells"] = fitting.class_maps()
    except NonFiniteScore as error:
        raise UserError(
            f"{records.path}: {records.catalogue.images[labelled.rows[error.image]]} has a non-finite score.\n"
            "Remove the file and run `wsod features` again, or leave that picture out of the tags."
        ) from error
    peaks = fitting.peaks(scorers["windows"])
    threshold = best_threshold(squash(peaks[labels != 0]), labels[labels != 0] > 0)
    return threshold, {"scaling": asdict(scaling), **{name: asdict(scorer) for name, scorer in scorers.items()}}
