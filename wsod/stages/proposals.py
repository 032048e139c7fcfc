"""Stage 1: candidate boxes for every picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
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
    dataset: Dataset, output: Path, settings: ProposalSettings = ProposalSettings(), job: Job = WHOLE_JOB
) -> Path:
    catalogue = keyed(catalogue_of(dataset, job), asdict(settings))
    header = Header("proposals", {"proposals": asdict(settings)}, {"pictures": digest(catalogue.digests)})

    @contextmanager
    def worker(_: int) -> Iterator[Compute]:
        yield lambda row: proposal_record(catalogue.root / catalogue.images[row], settings)

    return run_stage(output, header, catalogue, worker, job)


def proposal_record(path: Path, settings: ProposalSettings) -> Record:
    picture = load_image(path, search_side(settings))
    return {"boxes": propose(picture.image, picture.size, settings), "sizes": np.array(picture.size, np.int64)}
