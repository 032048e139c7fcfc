"""The verdict on one class, with its reason and a next step."""

from dataclasses import dataclass
from typing import Literal

from wsod.verdicts.figures import CONFIDENCE, BoxPrecision, TagScores
from wsod.verdicts.signs import CORRECT_SOME, Sign, warning_signs

Verdict = Literal["not learned", "doubtful", "unchecked", "checked"]

MIN_JUDGED = 5
"""Fewer answers give an interval so wide that the class stays unchecked."""


@dataclass(frozen=True)
class Evidence:
    """All that is known of one class. What was not measured is None."""

    threshold: float
    positives: int
    negatives: int
    """The training pictures with and without it, after people's corrections."""
    held_out: TagScores | None = None
    test: TagScores | None = None
    companion: str | None = None
    """A class that always comes with it."""
    side: float | None = None
    """The median side of its boxes, in cells of the head's input."""
    agreement: float | None = None
    """The share of its pictures in which independent cues pick the same box."""
    box_precision: BoxPrecision | None = None


@dataclass(frozen=True, kw_only=True)
class ClassVerdict(Evidence):
    verdict: Verdict
    reason: str
    next_step: str

    @classmethod
    def of(cls, evidence: Evidence) -> ClassVerdict:
        verdict, (reason, next_step) = _decide(evidence)
        return cls(**vars(evidence), verdict=verdict, reason=reason, next_step=next_step)


def _decide(evidence: Evidence) -> tuple[Verdict, Sign]:
    unseen = [scores for scores in (evidence.held_out, evidence.test) if scores]
    telling = next((scores for scores in unseen if scores.learned is not None), None)
    signs = warning_signs(evidence.positives, evidence.negatives, evidence.companion, evidence.side, evidence.agreement)
    sample, failed = evidence.box_precision, telling is not None and not telling.learned
    if telling and failed:
        reason = f"It finds its tag no better than chance in {telling.positives + telling.negatives} unseen pictures."
        signs.insert(0, Sign(reason, "Check that its tags are right and name something visible, and add pictures."))
    if sample and (sample.current or not failed):
        return "checked", _joined([_sample_sign(sample), *([] if sample.grade == "good" and not failed else signs)])
    if failed:
        return "not learned", _joined(signs)
    if telling is None and evidence.negatives:
        signs.append(_untested(unseen))
    if signs:
        return "doubtful", _joined(signs)
    reason = "It finds its tag in unseen pictures, but that does not show that the boxes are right."
    return "unchecked", Sign(reason, "Judge a sample of its boxes in `wsod review`.")


def _joined(signs: list[Sign]) -> Sign:
    return Sign(" ".join(sign.reason for sign in signs), signs[0].next_step)


def _untested(unseen: list[TagScores]) -> Sign:
    if not unseen:
        reason = "No pictures were held out, so nothing shows whether it was learned."
        return Sign(reason, "Judge a sample of its boxes in `wsod review`, or pass tagged pictures to --test.")
    most = max(unseen, key=lambda scores: min(scores.positives, scores.negatives))
    reason = f"Too few unseen pictures tell whether it was learned: {most.positives} with it, {most.negatives} without."
    return Sign(reason, "Add pictures, or judge a sample of its boxes in `wsod review`.")


def _sample_sign(sample: BoxPrecision) -> Sign:
    boxes = "Its boxes are" if sample.current else "An earlier model's boxes were"
    reason = (
        f"{boxes} {sample.grade}: {'only ' * (sample.grade == 'bad')}{sample.accepted} of {sample.judged} random ones "
        f"were right, a precision of {sample.precision:.0%} "
        f"({CONFIDENCE:.0%} interval: {sample.low:.0%} to {sample.high:.0%})."
    )
    if not sample.current:
        return Sign(reason, "The model was trained again since. Judge a new sample in `wsod review` to measure it.")
    steps = {
        "good": "Export its boxes with `wsod export`.",
        "mixed": CORRECT_SOME,
        "bad": f"Do not use these boxes yet. {CORRECT_SOME}",
    }
    return Sign(reason, steps[sample.grade])
