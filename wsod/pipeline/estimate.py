"""Say what a run will do, and roughly what it will cost."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict

from wsod.artifacts.records import read_records
from wsod.errors import UserError
from wsod.networks.weights import backbone_folder
from wsod.pipeline.steps import Step
from wsod.report.tables import align
from wsod.runtime.progress import log
from wsod.runtime.threads import core_count
from wsod.settings import FeatureSettings, RunSettings, SlurmSettings

CORE_SECONDS = {
    "proposals": 0.05,
    "train": 0.05,
    "prior": 0.25,
    "masks": 0.25,
    "refine": 0.09,
    "detect": 0.01,
    "guess": 0.08,
    "report": 0.003,
}
"""For one picture with the default settings, on a CPU with bfloat16 instructions."""
PASS_SECONDS, PASS_WEIGHTS = 0.1, 88e6
"""One pass of the default backbone at the default size, and the bytes of its weights."""
BYTES = {"proposals": 22e3, "prior": 600e3, "masks": 20e3, "detect": 10e3, "guess": 5e3, "report": 11e3}
START_SECONDS = {"features": 5, "prior": 5, "train": 5, "masks": 5, "refine": 25}
FILLED = 0.72
"""The usual share of a square that a picture fills."""
ATTENTION_SHARE, DETAILS_SHARE = 0.25, 1.5
"""Their bytes, beside those of the cells."""


def announce_plan(
    steps: Sequence[Step], settings: RunSettings, slurm: SlurmSettings | None, digests: Callable[[Step], Sequence[str]]
) -> None:
    """Log each of the `steps` with its rough time and size. `digests` gives those of a step's pictures."""
    rows, seconds, sizes, bounded = [], 0.0, [0.0], False
    for step in steps:
        cores = (slurm.cpus * (slurm.shards if step.per_image else 1)) if slurm else core_count()
        n_images, (core_seconds, size) = len(step.data.entries), _costs(step, settings)
        if step.stage in ("scale", "zoom"):
            continue
        n_new = _new_images(step, settings, digests(step))
        if n_new == 0:
            rows.append([step.output.name, str(n_images), "done", ""])
            continue
        work = (n_new or n_images) * core_seconds / (cores if step.per_image else min(cores, 4))
        duration, unsure = START_SECONDS.get(step.stage, 1) + work, n_new is None
        sizes.append(added := (n_new or 0) * size)
        rows.append([step.output.name, str(n_images), "up to " * unsure + _duration(duration), _size(added)])
        seconds, bounded = seconds + duration, bounded or unsure
    total = ["total", "", "up to " * bounded + _duration(seconds), _size(sum(sizes))]
    log.info(
        "%s\nTimes are rough, for a recent CPU; an older one takes up to five times as long, and a GPU far less.%s%s\n",
        align([["file", "pictures", "time", "disk"], *rows, total]),
        ' A step with "up to" is redone only where its pictures, tags, corrections or options changed.' * bounded,
        " Small objects need a closer look, which about doubles the time."
        * bool(settings.refine and settings.choose_size),
    )
    # While a file is assembled, its parts are there too.
    if (needed := sum(sizes) + max(sizes)) > (free := shutil.disk_usage(steps[0].output.parent).free):
        log.warning("%s has %s free, and this run may need %s.", steps[0].output.parent, _size(free), _size(needed))


def _new_images(step: Step, settings: RunSettings, digests: Sequence[str]) -> int | None:
    """How many pictures a step must work on. None where only the step can tell, as it depends on a model."""
    if not step.output.exists():
        return len(digests)
    wanted = {
        "proposals": settings.proposals.stored(),
        "features": step.features and step.features.stored(),
        "prior": settings.prior and asdict(settings.prior),
    }
    try:
        records = read_records(step.output, step.stage) if step.stage in wanted else None
    except UserError:
        return None  # the step will say what is wrong
    if records is None or records.header.settings.get(step.stage) != wanted[step.stage]:
        return None
    done = set(records.catalogue.digests)
    return sum(digest not in done for digest in digests if digest)


def _costs(step: Step, settings: RunSettings) -> tuple[float, float]:
    """Core-seconds and bytes, for one picture."""
    seconds, size = CORE_SECONDS.get(step.stage, 0), BYTES.get(step.stage, 0)
    if step.features:
        pass_seconds, map_bytes = _pass_costs(step.features)
        seconds += pass_seconds
        size = map_bytes if step.stage == "features" else size
    if step.stage == "masks" and settings.masks:
        seconds *= (settings.masks.size / type(settings.masks).size) ** 2
    if step.stage == "refine" and (head := settings.refine):
        side = (settings.head_features or [settings.features])[0].size / FeatureSettings.size
        seconds *= head.epochs / type(head).epochs * (head.width / type(head).width) ** 2 * side**2
    return seconds, size


def _pass_costs(features: FeatureSettings) -> tuple[float, float]:
    folder, views = backbone_folder(features.backbone), 1 + features.flip
    scale = (folder / "model.safetensors").stat().st_size / PASS_WEIGHTS * (features.size / FeatureSettings.size) ** 2
    try:
        config = json.loads((folder / "config.json").read_bytes())
        n_features, patched = int(config["num_features"]), "vit" in config["architecture"]
    except ValueError, KeyError, TypeError:
        return views * PASS_SECONDS * scale, 0  # loading it will say what is wrong
    n_cells = FILLED * (features.size / (14 if patched else 32)) ** 2
    n_maps = views + patched * (views * DETAILS_SHARE * features.details + ATTENTION_SHARE * features.attention)
    return views * PASS_SECONDS * scale, n_maps * 2 * n_cells * n_features


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
