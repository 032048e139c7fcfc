"""Answers between the page's JSON and corrections.json. None replaces an answer that its sender had not seen."""

import math
from dataclasses import replace
from typing import Any

from werkzeug.exceptions import BadRequest, Conflict

from wsod.artifacts.corrections import updating
from wsod.datasets.corrections import Correction, Corrections, Judgement
from wsod.datasets.model import Instance, class_key
from wsod.review.questions import Question
from wsod.review.run import ReviewedRun

PageBoxes = list[dict[str, Any]]
"""Each is {"class": index, "box": [x0, y0, x1, y1]}."""
DECIMALS = 2


def saved_boxes(run: ReviewedRun, corrections: Corrections, digest: str) -> PageBoxes | None:
    """People's boxes of the run's classes in one image. None if nobody has boxed it."""
    if digest not in corrections or (instances := corrections[digest].instances) is None:
        return None
    columns = {class_key(name): column for column, name in enumerate(run.classes)}
    known = [instance for instance in instances if class_key(instance.name) in columns]
    return [{"class": columns[class_key(instance.name)], "box": list(instance.box)} for instance in known]


def set_boxes(run: ReviewedRun, digest: str, boxes: Any, was: Any) -> None:
    """Keep `boxes` as all the objects of an image, or with None withdraw them. `was` is what the sender saw saved."""
    new, expected = _instances(run, digest, boxes), _instances(run, digest, was)
    if any(x1 <= x0 or y1 <= y0 for x0, y0, x1, y1 in (instance.box for instance in new or ())):
        raise BadRequest("A box is empty or lies outside the picture. Delete it, and save again.")
    with updating(run.folder) as corrections:
        if _instances(run, digest, saved_boxes(run, corrections, digest)) not in (expected, new):
            raise Conflict("Another tab changed this picture's boxes first, so yours were not saved.")
        old, known = corrections.get(digest, Correction(run.name(digest))), set(map(class_key, run.classes))
        # Boxes of a class that the model no longer has were not on the page, and so were not deleted there.
        unseen = tuple(instance for instance in old.instances or () if class_key(instance.name) not in known)
        corrections[digest] = replace(old, instances=None if new is None else new + unseen, source="review")


def judgement_of(run: ReviewedRun, corrections: Corrections, question: Question) -> Judgement | None:
    """The saved answer to a question about a box."""
    judgements = corrections[question.digest].judgements if question.digest in corrections else ()
    about = run.classes[question.column], question.box, run.model
    return next((answer for answer in judgements if (answer.name, answer.box, answer.model) == about), None)


def set_judgement(run: ReviewedRun, question: Question, accepted: Any, was: Any) -> None:
    """Keep a yes or no to a sampled box, or with None withdraw it. `was` is the answer that the sender saw saved."""
    if question.box is None or not all(isinstance(value, bool | None) for value in (accepted, was)):
        raise BadRequest('"accepted" and "was" must be true, false or null, and the question must be about a box.')
    with updating(run.folder) as corrections:
        saved = judgement_of(run, corrections, question)
        if (saved.accepted if saved else None) not in (was, accepted):
            raise Conflict("Another tab answered that question first, and its answer stands.")
        old = corrections.get(question.digest, Correction(run.name(question.digest)))
        judgements = [answer for answer in old.judgements if answer != saved]
        if accepted is not None:
            judgements.append(Judgement(run.classes[question.column], question.box, accepted, True, run.model))
        corrections[question.digest] = replace(old, judgements=tuple(judgements))


def _instances(run: ReviewedRun, digest: str, boxes: Any) -> tuple[Instance, ...] | None:
    if boxes is None:
        return None
    if not isinstance(boxes, list):
        raise BadRequest('"boxes" and "was" must be lists or null.')
    return tuple(_instance(run, run.size(digest), item) for item in boxes)


def _instance(run: ReviewedRun, size: list[int], item: Any) -> Instance:
    """Clipped to an image of `size`, and rounded."""
    match item:
        case {"class": int(column), "box": [_, _, _, _] as sides} if 0 <= column < len(run.classes):
            if all(isinstance(side, int | float) and abs(side) < math.inf for side in sides):
                clipped = (min(max(side, 0), limit) for side, limit in zip(sides, size * 2, strict=True))
                x0, y0, x1, y1 = (round(float(side), DECIMALS) for side in clipped)
                return Instance(run.classes[column], (x0, y0, x1, y1))
    raise BadRequest('A box must be {"class": the index of a class, "box": [x0, y0, x1, y1]}.')
