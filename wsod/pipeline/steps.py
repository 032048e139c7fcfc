"""The pipeline as a list of steps, which this process or a cluster's scheduler runs."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wsod.artifacts.files import claim_output, read_header, replacing
from wsod.artifacts.per_image import Job
from wsod.artifacts.records import Records
from wsod.artifacts.summary import SUMMARY
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import Dataset
from wsod.pipeline.scale import SCALE, FirstGuess, Scale, has_own_boxes, read_scale, settle_scale
from wsod.pseudo_boxes.guessing import Guessing
from wsod.settings import FeatureSettings, RunSettings
from wsod.stages.detect import detect
from wsod.stages.features import make_features
from wsod.stages.masks import make_masks
from wsod.stages.prior import make_prior
from wsod.stages.proposals import make_proposals
from wsod.stages.refine import refine
from wsod.stages.report import make_report
from wsod.stages.summary import make_summary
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
    """Those that it computes from images, if any."""

    @property
    def per_image(self) -> bool:
        """Whether it can be sharded."""
        return self.stage in ("proposals", "features", "zoom", "prior", "masks", "detect")

    @property
    def uses_device(self) -> bool:
        return self.stage in ("features", "zoom", "prior", "train", "masks", "refine", "detect")


@dataclass(frozen=True)
class Pipeline:
    data: Dataset
    folder: Path
    settings: RunSettings
    test: Dataset | None
    device: str
    memory: int | None
    skip_unreadable: bool
    corrections: Corrections = field(default_factory=dict)
    all_boxed: bool = False
    """Whether people have boxed every image that holds a class, so that nothing needs guessing."""

    @property
    def model(self) -> Path:
        return self.folder / "model.h5"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def pseudo_boxes(self) -> Path:
        return self.folder / "pseudo-boxes.h5"

    def steps(self) -> list[Step]:
        """Each comes after those that it needs. A step reads the scale, which an earlier one chose, when it starts."""

        def at_scale(index: int, job: Job) -> object:
            return self._steps(read_scale(self.folder))[index].make(job)

        return [replace(step, make=partial(at_scale, index)) for index, step in enumerate(self._steps(None))]

    def _steps(self, scale: Scale | None) -> list[Step]:
        """The same outputs in the same order, whatever the scale."""
        settings, proposals = self.settings, self._proposals(self.data, "")
        early = bool(settings.refine) and (self.all_boxed or has_own_boxes(self.corrections))
        first = [proposals, self._scale(proposals)] if early else [proposals]
        if early and scale and scale.tile:  # the guesses need the tiles too, if they are to see such objects
            settings = settings.varied(tile=scale.tile)

        def features_step(name: str, wanted: FeatureSettings) -> Step:
            return replace(self._features(proposals, name, wanted), needs=(first[-1].output,))

        features = features_step("features.h5", settings.features)
        linear = self._linear(features)
        steps, scales, detected = [*first, features, linear], [], features
        if settings.refine is None:
            copy = partial(_copy_model, linear.output, self.model)
            steps.append(Step(self.model, "copy", self.data, lambda _: copy(), (linear.output,)))
        else:
            guides = {} if self.all_boxed else self._candidates(settings, features, linear)
            guess = partial(self._guess, features, linear, guides)
            steps += guides.values()
            if not early:
                first_guess = FirstGuess([self.data.tags().classes, sorted(guides)], partial(guess, []))
                steps.append(self._scale(proposals, first_guess, (linear, *guides.values())))
            scales = [features_step(f"head-features-{wanted.size}.h5", wanted) for wanted in settings.head_features]
            zoom = self._zoom(proposals, (scales or [features])[0], scale)
            steps += [*scales, zoom]
            scales = [zoom, *(scales or [features])] if zoom.features else scales
            needs = tuple(step.output for step in steps[len(first) :])
            if not self.all_boxed:
                steps.append(Step(self.pseudo_boxes, "guess", self.data, lambda _: guess(scales), needs))
                needs += (self.pseudo_boxes,)
            steps.append(self._refine(features, linear, guides, scales, needs))
            detected = (scales or [features])[0]

        steps += self._detection("", features, detected)
        training = steps[-1].output
        if self.test:
            proposals = self._proposals(self.test, "test-")
            features = self._features(proposals, "test-features.h5", settings.features.for_detection())
            features = replace(features, needs=(proposals.output, first[-1].output))
            # The head's own features are large, and one pass needs no copy of them.
            steps += [proposals, features, *self._detection("test-", features, None if scales else features)]
        return [*steps, *self._conclusion(training, steps[-1])]

    def _proposals(self, data: Dataset, prefix: str) -> Step:
        output = self.folder / f"{prefix}proposals.h5"
        return Step(output, "proposals", data, partial(make_proposals, data, output, self.settings.proposals))

    def _features(self, proposals: Step, name: str, settings: FeatureSettings) -> Step:
        make = partial(make_features, proposals.data, proposals.output, self.folder / name, settings, self.device)
        return Step(self.folder / name, "features", proposals.data, make, (proposals.output,), settings)

    def _linear(self, features: Step) -> Step:
        def fit(_: Job) -> Path:
            given = features.output, self.data.tags(), output, self.settings.train
            return train(*given, device=self.device, memory=self.memory, need_negatives=not self.settings.uses_prior)

        return Step(output := self.folder / "linear.h5", "train", self.data, fit, (features.output,))

    def _candidates(self, settings: RunSettings, features: Step, linear: Step) -> dict[str, Step]:
        """By stage."""
        steps, given = {}, (linear.output, features.output, self.data.tags())
        masks = self.folder / "masks.h5" if settings.masks else None
        prior = self.folder / "prior.h5" if settings.uses_prior else None
        if masks and settings.masks:
            outline = partial(make_masks, *given, masks, settings.masks, self.device)
            steps["masks"] = Step(masks, "masks", self.data, outline, (linear.output,))
        if prior and settings.prior:
            suggest = partial(make_prior, self.data, prior, settings.prior, self.device)
            steps["prior"] = Step(prior, "prior", self.data, suggest, features.needs)
        return steps

    def _guess(self, features: Step, linear: Step, guides: dict[str, Step], scales: list[Step]) -> Records:
        masks, prior = (guides[stage].output if stage in guides else None for stage in ("masks", "prior"))
        given, finer = (linear.output, features.output, self.data.tags()), scales[0].output if scales else None
        return Guessing.of(*given, masks, prior, None, self.corrections, finer).write(self.pseudo_boxes)

    def _scale(self, proposals: Step, guess: FirstGuess | None = None, needs: Sequence[Step] = ()) -> Step:
        settle = partial(settle_scale, self.folder, proposals.output, self.settings, self.corrections, guess)
        outputs = tuple(step.output for step in (proposals, *needs))
        return Step(self.folder / SCALE, "scale", self.data, lambda _: settle(), outputs)

    def _zoom(self, proposals: Step, base: Step, scale: Scale | None) -> Step:
        """The head's features at the chosen scale. The step does nothing where `base` already has that scale."""
        step = Step(self.folder / "zoomed-features.h5", "zoom", self.data, lambda _: None, (self.folder / SCALE,))
        if scale is None or base.features is None or (wanted := scale.of(base.features)) == base.features:
            return step
        made = self._features(proposals, step.output.name, wanted.for_detection())
        return replace(step, make=made.make, features=made.features)

    def _refine(
        self, features: Step, linear: Step, guides: dict[str, Step], scales: list[Step], needs: tuple[Path, ...]
    ) -> Step:
        paths = {stage: step.output for stage, step in guides.items()}

        def fit(_: Job) -> object:
            return self.settings.refine and refine(
                linear.output,
                features.output,
                self.data.tags(),
                self.model,
                paths.get("masks"),
                self.settings.refine,
                self.device,
                prior=paths.get("prior"),
                corrections=self.corrections,
                head_features=[scale.output for scale in scales],
                pseudo_boxes=self.pseudo_boxes,
                memory=self.memory,
            )

        return Step(self.model, "refine", self.data, fit, needs)

    def _detection(self, prefix: str, features: Step, for_model: Step | None) -> list[Step]:
        """The final model's, last, and where there is truth to score it by, the linear model's."""

        def step(model: Path, source: Step | None, name: str) -> Step:
            output = self.folder / f"{prefix}{name}.h5"
            make = partial(detect, model, source.output if source else data, output, device=self.device)
            computed = None if source else self.settings.detected_features.for_detection()
            return Step(output, "detect", data, lambda job: make(job=job), (model, features.output), computed)

        data = features.data
        final = step(self.model, for_model, "detections")
        if self.settings.refine and data.has_boxes:
            return [step(self.folder / "linear.h5", features, "linear-detections"), final]
        return [final]

    def _conclusion(self, training: Path, last: Step) -> list[Step]:
        """`training` has the detections on the training images, and `last` makes those that the report is about."""
        truth, summary = last.data if last.data.tags().classes else None, self.folder / SUMMARY
        judge = partial(make_summary, self.folder, self.data, self.test)
        show = partial(make_report, last.output, self.report, truth)
        if self.test:
            show = partial(show, training=training, training_truth=self.data)
        return [
            Step(summary, "summary", self.data, lambda _: judge(), tuple(dict.fromkeys((training, last.output)))),
            Step(self.report, "report", last.data, lambda _: show(), (summary,)),
        ]


def _copy_model(source: Path, target: Path) -> None:
    if claim_output(target, "model") != read_header(source):
        with replacing(target) as temporary:
            shutil.copyfile(source, temporary)
