"""The max-margin methods of `train`."""

from collections.abc import Mapping

from wsod.datasets.model import Objects
from wsod.learning.latent import fit_latent
from wsod.learning.linear import LinearScorer
from wsod.learning.soft_latent import NonFiniteScore
from wsod.learning.supervised import fit_structured
from wsod.progress import counter
from wsod.stages.fitting import Fitting


def latent(fitting: Fitting) -> LinearScorer:
    settings, proposals = fitting.settings, [image["boxes"] for image in fitting.images.values()]
    with counter("train over windows") as tick:
        return fit_latent(
            fitting.windows,
            len(fitting.scaling.mean),
            proposals,
            fitting.labels,
            l2=settings.penalty,
            max_iterations=settings.max_iterations,
            tick=tick,
        )


def structured(fitting: Fitting, truths: Mapping[int, Objects]) -> LinearScorer:
    settings, boxed = fitting.settings, list(truths)
    try:
        with counter("train over windows") as tick:
            return fit_structured(
                lambda index: fitting.windows(boxed[index]),
                len(fitting.scaling.mean),
                [fitting.images[index]["boxes"] for index in boxed],
                list(truths.values()),
                fitting.labels.shape[1],
                solver=settings.solver,
                rescaling=settings.rescaling,
                l2=settings.penalty,
                max_iterations=settings.max_iterations,
                tick=tick,
            )
    except NonFiniteScore as error:
        raise NonFiniteScore(boxed[error.image]) from error
