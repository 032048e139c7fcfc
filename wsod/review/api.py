"""The review page's files and its JSON requests, which docs/review.md describes."""

import io
import shlex
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from importlib import resources
from pathlib import PurePath
from threading import Lock
from typing import Any

import numpy as np
from flask import Flask, Response, request
from werkzeug.exceptions import BadRequest, HTTPException, NotFound

from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.summary import Summary
from wsod.datasets.images import load_image
from wsod.errors import UserError
from wsod.matching.images import is_unchanged
from wsod.report import verdict_cards
from wsod.report.drawing import colour_of
from wsod.review import answers
from wsod.review.questions import Question, Questions
from wsod.verdicts.figures import BoxPrecision

Json = dict[str, Any]
FILES = dict.fromkeys(("page.html", "page.css", "page.js", "editor.js", "viewport.js"), "wsod.review") | dict.fromkeys(
    ("cards.css", "cards.js"), "wsod.report"
)
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
SIDES = {"pixels": 4096, "thumbnail": 560}
"""The longest side that each kind of picture is sent at."""
MAX_REQUEST_BYTES = 2**21


def make_app(questions: Questions, summarise: Callable[[], Summary | None]) -> Flask:
    """The page and its requests, unguarded. `summarise` brings the run's verdicts up to date and returns them."""
    app, api, lock = Flask(__name__, static_folder=None), Api(questions, summarise), Lock()
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    def add(method: str, path: str, view: Callable[..., Json]) -> None:
        @wraps(view)
        def one_at_a_time(**parts: str) -> Json:
            with lock:
                return view(**parts)

        app.add_url_rule(f"/api/{path}", view_func=one_at_a_time, methods=[method])

    add("GET", "questions", api.state)
    add("GET", "images/<digest>", api.image)
    add("PUT", "images/<digest>/boxes", api.put_boxes)
    add("PUT", "checks/<key>", api.put_check)
    add("PUT", "skips/<key>", api.put_skip)
    add("POST", "more", api.more)
    add("GET", "result", api.result)
    app.add_url_rule("/api/images/<digest>/<any(pixels, thumbnail):kind>", view_func=api.pixels)
    app.add_url_rule("/", view_func=_file)
    app.add_url_rule("/<name>", view_func=_file)
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(UserError, lambda error: ({"error": str(error)}, 500))
    app.register_error_handler(OSError, lambda error: ({"error": f"{error}\nMend that, and try again."}, 500))
    return app


def _file(name: str = "page.html") -> Response:
    if name not in FILES:
        raise NotFound
    return Response(resources.files(FILES[name]).joinpath(name).read_bytes(), mimetype=TYPES[PurePath(name).suffix])


def _fields(*names: str) -> list[Any]:
    body = request.get_json()
    if not isinstance(body, dict) or any(name not in body for name in names):
        raise BadRequest(f"The request must be a JSON object with {' and '.join(names)}.")
    return [body[name] for name in names]


class Api:
    """A method for each request. Answers are read from disk every time, so that all tabs and processes agree."""

    def __init__(self, questions: Questions, summarise: Callable[[], Summary | None]) -> None:
        self.questions, self.run, self.summarise = questions, questions.run, summarise
        self.classes = [
            {"name": name, "colour": colour_of(column), "side": side}
            for column, (name, side) in enumerate(zip(self.run.classes, self.run.usual_sides(), strict=True))
        ]

    def state(self) -> Json:
        corrections = read_corrections(self.run.folder)

        def described(question: Question) -> Json:
            fields = self._about(question.digest) | {"id": question.id, "class": question.column}
            if question.box is None:
                return fields | {"answer": answers.saved_boxes(self.run, corrections, question.digest)}
            judgement = answers.judgement_of(self.run, corrections, question)
            return fields | {"box": question.box, "answer": judgement.accepted if judgement else None}

        steps = {"fix": self.questions.to_fix(), "check": self.questions.to_check(corrections)}
        return {"classes": self.classes} | {step: list(map(described, asked)) for step, asked in steps.items()}

    def image(self, digest: str) -> Json:
        run, row = self.run, self._row(digest)
        found = run.boxes.where(run.boxes.box_images == row)
        labels = np.zeros(0) if run.labels is None else run.labels[row]
        guesses = zip(found.box_classes.tolist(), found.boxes.tolist(), strict=True)
        return self._about(digest) | {
            "tags": np.flatnonzero(labels > 0).tolist(),
            "absent": np.flatnonzero(labels < 0).tolist(),
            "guesses": [{"class": column, "box": box} for column, box in guesses],
            "saved": answers.saved_boxes(run, read_corrections(run.folder), digest),
            "candidates": run.candidates(digest).astype(float).round(1).tolist(),
        }

    def pixels(self, digest: str, kind: str) -> Response:
        """The upright picture, encoded afresh: a browser cannot show every format, and needs no metadata."""
        if not is_unchanged(self.run.records, self.run.root, self._row(digest)):
            raise NotFound(f"{self.run.name(digest)} is missing from {self.run.root} or has changed.")
        image, data = load_image(self.run.root / self.run.name(digest), SIDES[kind]).image, io.BytesIO()
        image.thumbnail((SIDES[kind], SIDES[kind]))
        image.save(data, "JPEG", quality=90, comment=b"")
        return Response(data.getvalue(), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    def put_boxes(self, digest: str) -> Json:
        self._row(digest)
        answers.set_boxes(self.run, digest, *_fields("boxes", "was"))
        return self.state()

    def put_check(self, key: str) -> Json:
        answers.set_judgement(self.run, self._question(key), *_fields("accepted", "was"))
        return self.state()

    def put_skip(self, key: str) -> Json:
        if not isinstance(skipped := _fields("skipped")[0], bool):
            raise BadRequest('"skipped" must be true or false.')
        self.questions.set_skipped(self._question(key), skipped)
        return self.state()

    def more(self) -> Json:
        self.questions.n_images += 1
        return self.state()

    def result(self) -> Json:
        run, corrections, samples = self.run, read_corrections(self.run.folder), self._samples()
        if summary := self.summarise():
            estimates = {name: verdict.box_precision for name, verdict in summary.classes.items()}
            html = verdict_cards.verdict_list(summary) + verdict_cards.too_few(samples)
        else:
            estimates = {name: BoxPrecision.of(sample, True) if sample else None for name, sample in samples.items()}
            html = verdict_cards.estimate_list(estimates)
        boxed = [
            self._about(digest) | {"saved": answers.saved_boxes(run, corrections, digest)}
            for digest, said in corrections.items()
            if digest in run.rows and said.instances is not None and said.source == "review"
        ]
        return {
            "estimates": {name: estimate and asdict(estimate) for name, estimate in estimates.items()},
            "html": html,
            "boxed": boxed,
            "export": shlex.join(["wsod", "export", str(run.folder), "--format", "yolo", "-o", "yolo/"]),
        }

    def _samples(self) -> dict[str, list[bool]]:
        """The answers so far on each class's sample."""
        samples: dict[str, list[bool]] = {name: [] for name in self.run.classes}
        for question in self.state()["check"]:
            if question["answer"] is not None:
                samples[self.run.classes[question["class"]]].append(question["answer"])
        return samples

    def _about(self, digest: str) -> Json:
        return {"image": digest, "name": self.run.name(digest), "size": self.run.size(digest)}

    def _row(self, digest: str) -> int:
        if digest not in self.run.rows:
            raise NotFound("The run has no such picture.")
        return self.run.rows[digest]

    def _question(self, key: str) -> Question:
        if key not in self.questions.asked:
            raise NotFound("No such question was asked.")
        return self.questions.asked[key]
