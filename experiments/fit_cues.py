"""Fit the weights of the cues that choose among candidate boxes, and write wsod/pseudo_boxes/cue_weights.json.

python -m experiments.fit_cues RUN TRUTH [RUN TRUTH ...]

Each RUN is the folder of a `wsod run` from tags alone, and TRUTH has the true boxes of its training images. The table
gives the mAP of the pseudo-boxes within their tags: with weights fitted on the other sets, and on all.
"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from wsod.artifacts.run_tags import read_run_tags
from wsod.boxes import HIT_IOU, pairwise_iou
from wsod.datasets import read_dataset
from wsod.evaluation.precision import average_precision
from wsod.matching.training_set import TaggedImage, TrainingSet
from wsod.networks.devices import one_image_a_core
from wsod.pseudo_boxes import choice as choosing
from wsod.pseudo_boxes.choice import Choice, weighted_sum
from wsod.pseudo_boxes.contrast import contrast_maps_of
from wsod.pseudo_boxes.cues import Bag
from wsod.pseudo_boxes.guessing import Guessing
from wsod.pseudo_boxes.labelling import distinct_boxes, map_boxes_of
from wsod.pseudo_boxes.steering import quality
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map

BAGS_OF_A_CLASS, BOXED_OF_A_CLASS = 20, 3
RANKING_SHARE, FIRST_L2, SECOND_L2 = 0.5, 0.004, 0.02
MEANINGLESS_SHARE = 0.25
"""The weight of the same sets with classes called c1, c2 and so on."""
FOLDS = 3


@dataclass
class Case:
    """A data set, with one kind of knowledge about its classes."""

    name: str
    choice: Choice
    truths: list[TaggedImage]
    weight: float = 1.0

    def bags(self, second: bool) -> list[Bag]:
        """Of some unboxed images of each class."""
        unboxed = np.array([[image.truth is None] for image in self.choice.images])
        chosen = [
            sampled(np.flatnonzero(group).tolist(), BAGS_OF_A_CLASS) for group in ((self.choice.labels > 0) & unboxed).T
        ]
        found = thread_map(self.choice.short_lists if second else self.choice.bags, sorted(set().union(*chosen)))
        return [bag for bags in found for bag in bags if bag.index in chosen[bag.column]]

    def overlaps(self, bag: Bag, boxes: np.ndarray) -> np.ndarray:
        image = self.truths[bag.index]
        return pairwise_iou(boxes, image.in_shares(image.truth.boxes[image.truth.classes == bag.column]))


def cases_of(run: Path, truth: Path) -> dict[str, list[Case]]:
    """By kind."""
    files = [run / f"{name}.h5" for name in ("linear", "features", "masks", "prior")]
    zoomed = run / "zoomed-features.h5"
    guessing = Guessing.of(
        *files[:2], read_run_tags(run).tags, *files[2:], head_features=zoomed if zoomed.exists() else None
    )
    given, classes = guessing.training_set, guessing.linear.header.classes
    images, names = guessing.images(), guessing.names()
    objects = TrainingSet.of(given.features, read_run_tags(run).tags, classes, read_dataset(truth)).truths
    truths = [replace(image, truth=found) for image, found in zip(images, objects, strict=True)]
    boxed = {index for column in given.labels.T for index in np.flatnonzero(column > 0)[:BOXED_OF_A_CLASS]}
    maps = map_boxes_of(guessing.linear, images), contrast_maps_of(images, len(images))
    plain = Choice(images, names, *maps)
    meaningless = Choice(images, guessing.names([f"c{number + 1}" for number in range(len(classes))]), *maps)
    alone = [replace(image, labels=image.labels.clip(min=0)) for image in images]
    steered = [truths[index] if index in boxed else image for index, image in enumerate(images)]
    name = run.parent.name if run.name == "tags" else run.name
    return {
        "tags": [Case(name, plain, truths), Case(f"{name} as c1", meaningless, truths, MEANINGLESS_SHARE)],
        "name": [Case(name, Choice(alone, names, *maps), truths)],
        "boxes": [Case(name, Choice(steered, names, *maps), truths)],
    }


def fit(cases: list[Case], bags: list[list[Bag]]) -> dict[str, float]:
    """Minimise a logistic loss on each box's quality, less the log of each bag's expected quality under a soft-max."""
    flat = [(case, bag) for case, of_case in zip(cases, bags, strict=True) for bag in of_case]
    names = list(flat[0][1].cues)
    l2 = SECOND_L2 if "first score" in names else FIRST_L2
    inputs = np.concatenate([np.column_stack([bag.cues[name] for name in names]) for _, bag in flat])
    targets = np.concatenate([quality(case.overlaps(bag, bag.boxes).max(axis=1)) for case, bag in flat])
    lengths = [len(bag.boxes) for _, bag in flat]
    starts, owners = np.cumsum([0, *lengths[:-1]]), np.repeat(np.arange(len(flat)), lengths)
    counts = [np.bincount([bag.column for bag in of_case]) for of_case in bags]
    shares = np.array(
        [
            case.weight / n[bag.column] / len(n)
            for case, some, n in zip(cases, bags, counts, strict=True)
            for bag in some
        ]
    )
    shares /= shares.sum()
    by_box = ((1 - RANKING_SHARE) * shares / (np.add.reduceat(targets, starts) + 2))[owners]
    constant = np.array(names) == "constant"
    means, deviations = inputs[::7].mean(axis=0) * ~constant, inputs[::7].std(axis=0)
    deviations[deviations == 0] = 1
    inputs -= means
    inputs /= deviations

    penalties = l2 * ~np.isin(names, ["constant", "first score"])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = inputs @ weights.astype(np.float32)
        posterior = np.exp(scores - np.maximum.reduceat(scores, starts)[owners])
        posterior /= np.add.reduceat(posterior, starts)[owners]
        expected = np.add.reduceat(posterior * targets, starts)
        value = by_box @ (np.logaddexp(0, scores) - targets * scores) - RANKING_SHARE * shares @ np.log(expected + 0.03)
        pull = (RANKING_SHARE * shares / (expected + 0.03))[owners] * posterior * (targets - expected[owners])
        slopes = (by_box * (expit(scores) - targets) - pull).astype(np.float32)
        return value + penalties @ weights**2, slopes @ inputs + 2 * penalties * weights

    weights = minimize(objective, -4.0 * constant, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x / deviations
    weights -= constant * (weights @ means)
    return {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True) if round(weight, 3)}


def mean_ap(case: Case, bags: list[Bag], weights: dict[str, float]) -> float:
    found: dict[int, list] = {}
    for bag in bags:
        boxes, scores = distinct_boxes(bag.boxes, weighted_sum(bag.cues, weights), 0.02)
        overlaps, hits = case.overlaps(bag, boxes), np.zeros(len(boxes), bool)
        near = np.flatnonzero(overlaps.max(axis=1) >= HIT_IOU)
        hits[near[np.unique(overlaps.argmax(axis=1)[near], return_index=True)[1]]] = True
        found.setdefault(bag.column, []).append((scores, hits, [overlaps.shape[1]]))
    classes = [[*map(np.concatenate, zip(*parts, strict=True))] for parts in found.values()]
    return 100 * np.mean([average_precision(hits[np.argsort(-scores)], n.sum())[1] for scores, hits, n in classes])


def fit_round(title: str, sets: list[list[Case]], second: bool) -> dict[str, float]:
    cases, folds = zip(*((case, number % FOLDS) for number, some in enumerate(sets) for case in some), strict=True)
    bags = [case.bags(second) for case in cases]
    weights, unseen = fit(cases, bags), {}
    for fold in set(folds) if second and len(sets) >= FOLDS else ():
        unseen[fold] = fit(
            *zip(*(pair[:2] for pair in zip(cases, bags, folds, strict=True) if pair[2] != fold), strict=True)
        )
    for case, of_case, fold in zip(cases, bags, folds, strict=True):
        figures = [f"{mean_ap(case, of_case, given):6.1f}" for given in (unseen.get(fold), weights) if given]
        print(f"{title:20}{case.name:20}", *figures, flush=True)
    return weights


def main(pairs: list[tuple[Path, Path]]) -> None:
    with one_image_a_core():
        sets, weights = [cases_of(*pair) for pair in pairs], {}
        for kind in sets[0]:
            cases = [of_set[kind] for of_set in sets]
            weights[kind] = [fit_round(f"{kind}, first", cases, False)]
            for case in (case for some in cases for case in some):
                case.choice.fit(weights)
            weights[kind].append(fit_round(f"{kind}, second", cases, True))
    Path(choosing.__file__).with_name("cue_weights.json").write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main([(Path(run), Path(truth)) for run, truth in zip(sys.argv[1::2], sys.argv[2::2], strict=True)])
