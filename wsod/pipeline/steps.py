"""The pipeline as a list of steps, which this process or a cluster's scheduler runs."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wsod.artifacts.files import claim_output, read_header, replacing
from wsod.artifacts.per_image import Job
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import Dataset
from wsod.settings import FeatureSettings, RunSettings
from wsod.stages.detect import detect
from wsod.stages.features import make_features
from wsod.stages.masks import make_masks
from wsod.stages.proposals import make_proposals
from wsod.stages.refine import refine
from wsod.stages.report import make_report
from wsod.stages.train import train


@dataclass(frozen=True)
class Step:
    output: Path
    stage: str
    data: Dataset
    make: Callable[[Job], object]
    needs: tuple[Path, ...] = ()
    """The outputs of earlier steps."""
    features: FeatureSettings | None = None
    """Those that it computes from pictures, if any."""

    @property
    def per_image(self) -> bool:
        """Whether it can be sharded."""
        return self.stage in ("proposals", "features", "masks", "detect")

    @property
    def uses_device(self) -> bool:
        return self.stage in ("features", "train", "masks", "refine", "detect")


@dataclass(frozen=True)
class Pipeline:
    data: Dataset
    folder: Path
    settings: RunSettings
    test: Dataset | None
    boxes: Dataset | None
    device: str
    memory: int | None
    skip_unreadable: bool
    corrections: Corrections = field(default_factory=dict)

    @property
    def model(self) -> Path:
        return self.folder / "model.h5"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def steps(self) -> list[Step]:
        """Each comes after those that it needs."""
        proposals = self._proposals(self.data, "")
        features = self._features(proposals, "features.h5", self.settings.features)
        scales = [
            self._features(proposals, f"head-features-{scale.size}.h5", scale)
            for scale in (self.settings.head_features if self.settings.refine else ())
        ]
        steps = [proposals, features, *scales, *self._training(features, scales)]
        steps += self._detection("", features, scales[0] if scales else features)
        if self.test:
            proposals = self._proposals(self.test, "test-")
            features = self._features(proposals, "test-features.h5", self.settings.features.for_detection())
            # The head's own features are large, and one pass needs no copy of them.
            steps += [proposals, features, *self._detection("test-", features, None if scales else features)]
        last = steps[-1]
        truth = last.data if last.data.tags().classes else None
        page = Step(self.report, "report", last.data, lambda _: make_report(last.output, self.report, truth))
        return [*steps, replace(page, needs=(last.output,))]

    def _proposals(self, data: Dataset, prefix: str) -> Step:
        output = self.folder / f"{prefix}proposals.h5"
        return Step(output, "proposals", data, partial(make_proposals, data, output, self.settings.proposals))

    def _features(self, proposals: Step, name: str, settings: FeatureSettings) -> Step:
        make = partial(make_features, proposals.data, proposals.output, self.folder / name, settings, self.device)
        return Step(self.folder / name, "features", proposals.data, make, (proposals.output,), settings)

    def _training(self, features: Step, scales: list[Step]) -> list[Step]:
        settings, tags, linear = self.settings, self.data.tags(), self.folder / "linear.h5"
        fit = partial(train, features.output, tags, linear, settings.train, device=self.device, memory=self.memory)
        steps = [Step(linear, "train", self.data, lambda _: fit(), (features.output,))]
        if settings.refine is None:
            return [*steps, Step(self.model, "copy", self.data, lambda _: _copy_model(linear, self.model), (linear,))]
        masks = None
        if settings.masks is not None:
            masks = self.folder / "masks.h5"
            make = partial(make_masks, linear, features.output, tags, masks, settings.masks, self.device)
            steps.append(Step(masks, "masks", self.data, make, (linear,)))
        paths = [scale.output for scale in scales]
        teach = partial(refine, linear, features.output, tags, self.model, masks, settings.refine, self.device)
        teach = partial(teach, boxes=self.boxes, head_features=paths, memory=self.memory)
        return [*steps, Step(self.model, "refine", self.data, lambda _: teach(), (masks or linear, *paths))]

    def _detection(self, prefix: str, features: Step, for_model: Step | None) -> list[Step]:
        """The final model's, last, and where there is truth to score it by, the linear model's."""

        def step(model: Path, source: Step | None, name: str) -> Step:
            output = self.folder / f"{prefix}{name}.h5"
            make = partial(detect, model, source.output if source else data, output, device=self.device)
            needs, computed = ((model, source.output), None) if source else ((model,), self.settings.head_features[0])
            return Step(output, "detect", data, lambda job: make(job=job), needs, computed and computed.for_detection())

        data = features.data
        final = step(self.model, for_model, "detections")
        if self.settings.refine and data.has_boxes:
            return [step(self.folder / "linear.h5", features, "linear-detections"), final]
        return [final]


def _copy_model(source: Path, target: Path) -> None:
    if claim_output(target, "model") != read_header(source):
        with replacing(target) as temporary:
            shutil.copyfile(source, temporary)
