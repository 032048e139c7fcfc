"""One learned choice among the candidates, in two rounds.

The first scores each box by its cues, and by its likeness to people's boxes where there are any. The second adds
what the first round's choices in all other images say: the latent SVM, and the likeness to their best boxes.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

import numpy as np

from wsod.boxes import pairwise_iou
from wsod.matching.training_set import TaggedImage
from wsod.networks.prior_records import OBJECTNESS, name_logits
from wsod.pseudo_boxes.candidates import Candidates
from wsod.pseudo_boxes.contrast import ContrastMap
from wsod.pseudo_boxes.cues import (
    Bag,
    Cues,
    Examples,
    box_cues,
    context_cues,
    contrast_cues,
    likeness_cues,
    outline_cues,
    shapes_of,
)
from wsod.pseudo_boxes.latent_svm import WINDOWS, CandidateSvm, Windows
from wsod.pseudo_boxes.map_boxes import MapBoxes
from wsod.pseudo_boxes.projection import Projection
from wsod.pseudo_boxes.steering import Steering, Taught, confirmed_boxes
from wsod.pseudo_boxes.trust import Trust, agreement
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

SAMPLED_IMAGES = 1500
"""The choice is fitted on about this many, shared among the classes."""
LEAST_OF_A_CLASS, TAUGHT_OF_A_CLASS = 10, 40
SHORT_LIST = 150
"""This many boxes of a bag go on to the second round, and as many again for every SHORT_LIST_OF candidates."""
SHORT_LIST_OF = 700

Weights = Mapping[str, Sequence[Mapping[str, float]]]
"""For each kind of class, the weight of each cue in the two rounds."""


def shipped_weights() -> Weights:
    return json.loads(files(__package__).joinpath("cue_weights.json").read_text(encoding="utf-8"))


def weighted_sum(cues: Cues, weights: Mapping[str, float]) -> np.ndarray:
    return np.array(list(weights.values()), np.float32) @ np.array([cues[name] for name in weights])


class Choice:
    """Call `fit` before `scored`. `names` are the encoded class names, and the functions take an image's index."""

    def __init__(
        self,
        images: Sequence[TaggedImage],
        names: np.ndarray,
        maps: Callable[[int], Mapping[int, MapBoxes]],
        contrasts: Callable[[int], Mapping[int, ContrastMap]],
    ) -> None:
        self.images, self.names, self.maps, self.contrasts = images, names, maps, contrasts
        self.labels = np.array([image.labels for image in images])
        self.priors = [image.prior or {} for image in images]
        features = [image.finest for image in images]
        self.projections = Projection.fit(self.priors, "embeddings"), Projection.fit(features, "cells")
        each = max(SAMPLED_IMAGES // (len(names) + 1), LEAST_OF_A_CLASS)
        self.sample = self._spread(
            np.c_[self.labels > 0, (self.labels <= 0).all(axis=1), (self.labels < 0).any(axis=1)], each
        )
        said = np.zeros(self.labels.shape, bool)
        for index, image in enumerate(images):
            said[index, (image.truth or image.judged).classes] = True
        drawn = np.array([[image.truth is not None] for image in images])
        self.taught = self._spread(np.c_[said & drawn, said & ~drawn], TAUGHT_OF_A_CLASS)
        self.trust = self._trust()
        self.examples: dict[int, Examples] = {}
        self.examples = self._examples()

    def kind_of(self, column: int) -> str:
        """What is known of the class, which decides the weights of its cues."""
        return "boxes" if column in self.examples else "tags" if self.trust[column].has_negatives else "name"

    def fit(self, weights: Weights) -> None:
        self.weights = weights

        def lessons(index: int) -> list[Taught]:
            return [Taught.of(bag, self._plain_scores(bag), self.images[index]) for bag in self.bags(index)]

        self.steering = Steering.fit([lesson for found in thread_map(lessons, self.taught) for lesson in found])
        first, windows = zip(*thread_map(self._first_round, self.sample), strict=True)
        self.first = dict(zip(self.sample, first, strict=True))
        self.svm = CandidateSvm.fit(windows, self.sample, self.labels[self.sample])
        self.best = _by_class([(bag, np.zeros(1, int)) for bags in first for bag, _ in bags])

    def scored(self, index: int) -> list[tuple[Bag, np.ndarray]]:
        """For each class that the image is tagged with: its short list, and the logit of each box being an object."""
        return [
            (bag, weighted_sum(bag.cues, self.weights[self.kind_of(bag.column)][1])) for bag in self.short_lists(index)
        ]

    def short_lists(self, index: int) -> list[Bag]:
        """With the cues of the second round."""
        return [
            bag.with_cues(
                context_cues(bag, scores) | likeness_cues(bag, self.best[bag.column], "chosen") | self.svm.cues(bag)
            )
            for bag, scores in (self.first[index] if index in self.first else self._first_round(index)[0])
        ]

    def bags(self, index: int, candidates: Candidates | None = None) -> list[Bag]:
        """With the cues of the first round."""
        candidates, bags = candidates or self._candidates(index), []
        shapes = shapes_of(candidates.boxes, candidates.image.features["sizes"])
        for column in candidates.maps:
            cues = self.trust[column].weigh(
                box_cues(candidates, column, self.names[column]) | contrast_cues(candidates, column)
            )
            bag = Bag(index, column, candidates.boxes, shapes, candidates.looks.astype(np.float16), {})
            bag = bag.with_cues(cues | {"constant": np.ones(len(shapes))})
            if column in self.examples:
                bag = bag.with_cues(likeness_cues(bag, self.examples[column], "true") | outline_cues(bag.looks))
            bags.append(bag)
        return bags

    def _candidates(self, index: int) -> Candidates:
        return Candidates(
            self.images[index], self.priors[index], self.maps(index), self.contrasts(index), self.projections
        )

    def _plain_scores(self, bag: Bag) -> np.ndarray:
        return weighted_sum(bag.cues, self.weights[self.kind_of(bag.column)][0])

    def _first_round(self, index: int) -> tuple[list[tuple[Bag, np.ndarray]], Windows]:
        """Each bag's short list with its scores, best first, and the image's windows for the SVM."""
        candidates = self._candidates(index)
        bags = self.bags(index, candidates)
        scores = {bag.column: self._plain_scores(bag) + self.steering(bag) for bag in bags}
        likely = np.argsort(-np.max([*scores.values()] or [candidates.prior["cues"][:, OBJECTNESS]], axis=0))[:WINDOWS]
        length = SHORT_LIST * max(1, len(candidates.boxes) // SHORT_LIST_OF)
        short = {column: np.argsort(-values, kind="stable")[:length] for column, values in scores.items()}
        return (
            [(bag.where(short[bag.column]), scores[bag.column][short[bag.column]]) for bag in bags],
            Windows(candidates.looks[likely], {column: values[likely] for column, values in scores.items()}),
        )

    def _trust(self) -> list[Trust]:
        def measure(index: int) -> tuple[np.ndarray, dict[int, tuple[float, float]]]:
            candidates = self._candidates(index)
            found = {k: agreement(box_cues(candidates, k, self.names[k])) for k in candidates.maps}
            return name_logits(self.priors[index], self.names).max(axis=0), found

        peaks, found = zip(*thread_map(measure, self.sample), strict=True)
        return [
            Trust.of(np.array(peaks)[:, k], self.labels[self.sample, k], [pairs[k] for pairs in found if k in pairs])
            for k in range(len(self.names))
        ]

    def _examples(self) -> dict[int, Examples]:
        """The candidate nearest to each box that a person confirmed, with that box's own shape."""

        def confirmed(index: int) -> list[tuple[Bag, np.ndarray]]:
            chosen, image = [], self.images[index]
            for bag in self.bags(index):
                if len(boxes := confirmed_boxes(image, bag.column)):
                    nearest = bag.where(pairwise_iou(boxes, bag.boxes).argmax(axis=1))
                    chosen.append(
                        (replace(nearest, shapes=shapes_of(boxes, image.features["sizes"])), np.arange(len(boxes)))
                    )
            return chosen

        return _by_class([pair for found in thread_map(confirmed, self.taught) for pair in found])

    @staticmethod
    def _spread(groups: np.ndarray, each: int) -> list[int]:
        """At most `each` images of each group. groups: (n_images, n_groups) bool."""
        return sorted(
            {index for group in groups.T if group.any() for index in sampled(np.flatnonzero(group).tolist(), each)}
        )


def _by_class(chosen: Sequence[tuple[Bag, np.ndarray]]) -> dict[int, Examples]:
    columns = sorted({bag.column for bag, _ in chosen})
    return {column: Examples.of([pair for pair in chosen if pair[0].column == column]) for column in columns}
