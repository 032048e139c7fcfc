"""What the review asks: images to put right, and a random sample of boxes to judge."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from wsod.artifacts import files
from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.json_files import read_json, write_json
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import Box
from wsod.review.ranking import ImageRanking
from wsod.review.run import ReviewedRun

ROUND = "review.json"
"""Which images were chosen for the present model, and which questions were skipped. It holds no answers."""
VERSION = 1


class Question(NamedTuple):
    digest: str
    column: int
    box: Box | None = None
    """The box to say yes or no to. None asks for the image to be put right."""

    @property
    def id(self) -> str:
        return files.digest(*self)[:16]


class Questions:
    """One round of questions about a model. A restart goes on with the round, and a new model begins another."""

    def __init__(self, run: ReviewedRun, n_images: int, n_boxes: int) -> None:
        """Ask for `n_images` images and `n_boxes` boxes of each class."""
        self.run, self.n_images, self.n_boxes = run, n_images, n_boxes
        self.round = files.digest(run.model, run.classes)
        stored = read_json(run.folder / ROUND, VERSION, self._parsed, "Remove it. It holds none of your answers.")
        self.chosen, self.skipped = stored or ([], set())
        self.asked: dict[str, Question] = {}
        """Every question that was handed out, by its id."""
        random = np.random.default_rng(int(self.round, 16))
        shuffled = random.permutation(np.flatnonzero(run.unjudged))
        self._shuffled = [shuffled[run.boxes.box_classes[shuffled] == column] for column in range(len(run.classes))]
        self.to_fix()
        self.to_check(read_corrections(run.folder))
        run.check_readable()

    def to_fix(self) -> list[Question]:
        """The images to put right, answered or not. Another takes the place of one that is skipped."""
        counts: Counter[int] = Counter()
        questions, n_chosen = [], len(self.chosen)

        def offer(question: Question) -> None:
            wanted = counts[question.column] < self.n_images and question.id not in self.skipped
            if wanted and self.run.is_readable(question.digest):
                counts[question.column] += 1
                questions.append(question)

        for question in self.chosen:
            offer(question)
        for place in range(self.n_images):
            for column in range(len(self.run.classes)):
                while counts[column] <= place and (row := next(self._queues[column], None)) is not None:
                    self.chosen.append(Question(self.run.records.catalogue.digests[row], column))
                    offer(self.chosen[-1])
            if max(counts.values(), default=0) <= place:
                break
        if len(self.chosen) > n_chosen:
            self._save()
        return self._handed_out(questions)

    def to_check(self, corrections: Corrections) -> list[Question]:
        """A uniform sample of each class's boxes in the images that nobody boxed, answered or not, class by class.

        Each class's boxes are shuffled once, so a box that drops out changes the sample by that box alone.
        """
        boxed = boxed_digests(corrections)
        samples = (islice(self._boxes(column, boxed), self.n_boxes) for column in range(len(self.run.classes)))
        return self._handed_out([question for sample in samples for question in sample])

    def set_skipped(self, question: Question, skipped: bool) -> None:
        (self.skipped.add if skipped else self.skipped.discard)(question.id)
        self._save()

    def _boxes(self, column: int, boxed: Collection[str]) -> Iterator[Question]:
        boxes = self.run.boxes
        for index in self._shuffled[column]:
            if (digest := self.run.digests[boxes.box_images[index]]) not in boxed:
                question = Question(digest, column, tuple(boxes.boxes[index].tolist()))
                if question.id not in self.skipped and self.run.is_readable(digest):
                    yield question

    def _handed_out(self, questions: list[Question]) -> list[Question]:
        self.asked |= {question.id: question for question in questions}
        return questions

    @cached_property
    def _queues(self) -> list[Iterator[int]]:
        run, digests = self.run, self.run.records.catalogue.digests
        taken = boxed_digests(read_corrections(run.folder)) | {question.digest for question in self.chosen}
        labels = None if run.labels is None else run.labels[[run.rows[digest] for digest in digests]]
        ranking = ImageRanking(run.records, labels, [row for row, digest in enumerate(digests) if digest in taken])
        return [ranking.of_class(column) for column in range(len(run.classes))]

    def _save(self) -> None:
        chosen = [[question.digest, self.run.classes[question.column]] for question in self.chosen]
        content = {"round": self.round, "chosen": chosen, "skipped": sorted(self.skipped)}
        write_json(self.run.folder / ROUND, VERSION, content, levels=2)

    def _parsed(self, content: dict[str, Any]) -> tuple[list[Question], set[str]] | None:
        if content["round"] != self.round:
            return None
        chosen = [Question(digest, self.run.classes.index(name)) for digest, name in content["chosen"]]
        return [question for question in chosen if question.digest in self.run.rows], set(content["skipped"])


def boxed_digests(corrections: Corrections) -> set[str]:
    return {digest for digest, correction in corrections.items() if correction.instances is not None}
