"""What crop features will cost, said before the work starts."""

import shutil
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from wsod.artifacts.records import RAGGED, Record
from wsod.boxes import as_boxes
from wsod.datasets.images import LoadedImage
from wsod.errors import UserError
from wsod.runtime.progress import log
from wsod.runtime.threads import core_count, thread_map

TRIAL_WINDOWS = 128


def announce_cost(
    extract: Callable[[LoadedImage, Record], Record], n_images: int, n_windows: int, n_all_images: int, output: Path
) -> None:
    """Time a few windows on every core, and refuse work that the disk cannot hold."""
    n_trial, workers = min(TRIAL_WINDOWS, n_windows // n_images), min(core_count(), n_images)
    trial = LoadedImage(Image.new("RGB", (500, 375)), (500, 375)), {"boxes": as_boxes([[0, 0, 200, 200]] * n_trial)}
    record = extract(*trial)  # the first pass also sets the kernels up
    start = time.monotonic()
    list(thread_map(lambda _: extract(*trial), range(workers)))
    seconds = (time.monotonic() - start) * n_windows / (n_trial * workers)
    size = n_windows * sum(array[0].nbytes for name, array in record.items() if name in RAGGED)
    # The parts stay until the whole file has been written beside them.
    needed, free = size + size * n_all_images / n_images, shutil.disk_usage(output.parent).free
    stored, peak, available = (tqdm.format_sizeof(number, "B") for number in (size, needed, free))
    if needed > free:
        raise UserError(
            f"{output} needs {peak} of disk, and {available} is free.\n"
            "Choose another place, make proposals with a lower --max-boxes, or use --pooling map."
        )
    log.info(
        "%d windows of %d features: about %s to compute, and %s of disk (%s while they are assembled).",
        n_windows,
        record["vectors"].shape[1],
        timedelta(seconds=max(round(seconds), 1)),
        stored,
        peak,
    )
