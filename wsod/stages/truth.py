"""True boxes, lined up with the pictures of an artifact."""

from collections.abc import Sequence
from dataclasses import replace

from wsod.artifacts.records import Records
from wsod.boxes import clip
from wsod.datasets.model import Dataset, Objects
from wsod.errors import UserError
from wsod.stages.joins import rows_in


def true_objects(truth: Dataset, records: Records, classes: Sequence[str]) -> dict[int, Objects]:
    """The true boxes of each boxed picture, by its row in `records`: in pixels, and clipped to the picture.

    Objects of other classes than `classes` have the index −1.
    """
    boxed = replace(truth, entries=[entry for entry in truth.entries if entry.instances is not None])
    rows = rows_in(records, boxed.paths, truth.source)
    objects = fitted_objects(boxed, classes, records, rows)
    return {row: found for index, row in rows.items() if (found := objects[index]) is not None}


def fitted_objects(
    truth: Dataset, classes: Sequence[str], records: Records, rows: dict[int, int]
) -> list[Objects | None]:
    """Like `truth.objects`, but clipped. `rows` maps the truth's pictures to those of `records`.

    Boxes that were drawn on a picture turned sideways are refused.
    """
    fitted = truth.objects(classes)
    for index, row in rows.items():
        width, height = records.field("sizes", row).tolist()
        if (found := fitted[index]) is None:
            continue
        if len(found.boxes) and width != height and truth.entries[index].stated_size == (height, width):
            raise UserError(
                f"{truth.source} gives {truth.entries[index].path} as {height}×{width}, "
                f"but upright it is {width}×{height}.\n"
                "Its boxes may ignore the EXIF orientation. Draw them on the upright picture, or mend the size."
            )
        fitted[index] = replace(found, boxes=clip(found.boxes, (width, height)))
    return fitted
