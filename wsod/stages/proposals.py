"""Stage 1: candidate boxes for every picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, digest
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.artifacts.records import Record
from wsod.datasets.images import load_image
from wsod.datasets.model import Dataset
from wsod.proposals.search import propose, search_side
from wsod.settings import ProposalSettings


def make_proposals(
    dataset: Dataset, output: Path | str, settings: ProposalSettings = ProposalSettings(), job: Job = WHOLE_JOB
) -> Path:
    """Find candidate boxes in each image by selective search, and write them to `output`, which is returned.

    dataset: the images, from `read_dataset`. settings: how to search, and how many boxes to keep.
    job: which shard to do, and whether to skip unreadable images.
    """
    catalogue = keyed(catalogue_of(dataset, job), settings.stored())
    header = Header("proposals", {"proposals": settings.stored()}, {"pictures": digest(catalogue.digests)})

    @contextmanager
    def worker(_: int) -> Iterator[Compute]:
        yield lambda row: proposal_record(catalogue.root / catalogue.images[row], settings)

    return run_stage(Path(output), header, catalogue, worker, job)


def proposal_record(path: Path, settings: ProposalSettings) -> Record:
    loaded = load_image(path, search_side(settings))
    return {"boxes": propose(loaded.image, loaded.size, settings), "sizes": np.array(loaded.size, np.int64)}
