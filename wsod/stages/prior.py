"""Candidate boxes from the box prior. They depend on neither the tags nor the names of the classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from wsod.artifacts.files import Header, digest
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.datasets.images import load_image
from wsod.datasets.model import Dataset
from wsod.networks.weights import detector_folder, local_folder, weights_id
from wsod.settings import DEFAULT_DEVICE, PriorSettings
from wsod.settings.features import FULL_SIZE

PRIOR_VERSION = 1
"""Raise it when the same settings and weights come to give other boxes."""


def make_prior(
    dataset: Dataset,
    output: Path,
    settings: PriorSettings = PriorSettings(),
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
) -> Path:
    """Run an open-vocabulary detector over each image, and write the prior file `output`, whose path is returned.

    dataset: the images, from `read_dataset`.
    settings: the detector, and the side of its tiles.
    device: `auto`, `cpu`, or a GPU such as `cuda:1`.
    job: which shard to do, and whether to skip unreadable images.
    """
    folder = detector_folder(settings.detector)
    settings = replace(settings, detector=str(local_folder(settings.detector) or settings.detector))
    identity = weights_id(settings.detector)
    catalogue = keyed(catalogue_of(dataset, job), [identity, settings.tile, PRIOR_VERSION])

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.networks.box_prior import BoxPrior
        from wsod.networks.devices import one_image_a_core, pick_device

        prior = BoxPrior(folder, pick_device(device))
        side = FULL_SIZE if settings.tile else prior.side
        with one_image_a_core(n_images):
            yield lambda row: prior(load_image(catalogue.root / catalogue.images[row], side), settings.tile)

    stored = {"prior": asdict(settings), "detector_id": identity}
    return run_stage(output, Header("prior", stored, {"images": digest(catalogue.digests)}), catalogue, worker, job)
