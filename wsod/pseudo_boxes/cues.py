"""What speaks for and against a candidate being an object of a class. Each cue has a value for each box."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from wsod.boxes import area, intersection, pairwise_iou
from wsod.kernels.nms import nms
from wsod.networks.prior_records import OBJECTNESS, REPEATS, name_logits
from wsod.pseudo_boxes.candidates import MAP, MASK, Candidates
from wsod.pseudo_boxes.contrast import LEVELS
from wsod.pseudo_boxes.projection import LOOK_WIDTH
from wsod.pseudo_boxes.select_masks import SHARPNESS

Cues = dict[str, np.ndarray]

N_TAUGHT_CUES = 16
"""Those that only a class with people's boxes has: of likeness, and of outline."""
CONTRAST_SHARPNESS = 20
RIVALS = 60
"""A box is compared with this many of the likeliest others."""
NESTED = 0.8
"""A box lies in another if that holds this share of it."""


@dataclass(frozen=True)
class Bag:
    """The candidates for one class in one image that is tagged with it."""

    index: int
    column: int
    boxes: np.ndarray
    shapes: np.ndarray
    """(n_boxes, 2): the logs of width and height, in shares of the image's long side."""
    looks: np.ndarray
    cues: Cues

    def where(self, kept: np.ndarray) -> Bag:
        cues = {name: values[kept] for name, values in self.cues.items()}
        return replace(self, boxes=self.boxes[kept], shapes=self.shapes[kept], looks=self.looks[kept], cues=cues)

    def with_cues(self, more: Cues) -> Bag:
        return replace(self, cues=self.cues | {name: np.asarray(values, np.float32) for name, values in more.items()})


@dataclass(frozen=True)
class Examples:
    """Boxes that stand for a class: the image of each (n,), its shape (n, 2) and its look."""

    indices: np.ndarray
    shapes: np.ndarray
    looks: np.ndarray

    @classmethod
    def of(cls, chosen: Sequence[tuple[Bag, np.ndarray]]) -> Examples:
        """From some rows of each of some bags."""
        parts = [(np.full(len(rows), bag.index), bag.shapes[rows], bag.looks[rows]) for bag, rows in chosen]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def shapes_of(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.log((boxes[:, 2:] - boxes[:, :2]) * size / size.max() + 1e-4).astype(np.float32)


def box_cues(candidates: Candidates, column: int, name: np.ndarray) -> Cues:
    """From the box prior, the class's encoded `name`, its map and SAM 2."""
    boxes, found, stored = candidates.boxes, candidates.maps[column], candidates.prior["cues"]
    objectness, named = stored[:, OBJECTNESS].clip(min=-9), name_logits(candidates.prior, name[None])[:, 0]
    claimed = expit(SHARPNESS * found.map.evidence)
    (height, share), (ring_height, ring_share) = (
        means.T for means in candidates.means(np.dstack([found.map.heights, claimed]))
    )
    n_cells = area(boxes) * claimed.size
    plain = objectness + 5 * height - 2 * ring_height
    likely, objects = np.argsort(-plain)[:RIVALS], np.argsort(-objectness)[:RIVALS]
    objects = objects[area(boxes[objects]) < 0.7]
    return {
        "objectness": objectness,
        "best objectness": np.full(len(boxes), objectness.max()),
        "repeats": np.log(stored[:, REPEATS].clip(min=1)),
        "name": (named - named.max()).clip(min=-6),
        "name over nouns": (named - objectness).clip(-6, 1),
        "part of an object": (_highest(_lies_in(boxes, boxes[objects]), objectness[objects]) - objectness).clip(0, 3),
        "tiny": np.log(4 / n_cells).clip(0, 4),
        "area": np.log(area(boxes)),
        "from a mask": candidates.sources == MASK,
        "mask IoU": (pairwise_iou(boxes, candidates.mask_boxes) ** 2 * candidates.stability).max(axis=1, initial=0),
        "prior IoU": candidates.prior_iou,
        "map: from it": candidates.sources == MAP,
        "map: height": height,
        "map: ring height": ring_height,
        "map: share": share,
        "map: ring share": ring_share,
        "map: covered": np.sqrt((share * n_cells / claimed.sum()).clip(min=0)),
        "map: peak": _peaks(found.map.heights, boxes),
        "map: cells' IoU": pairwise_iou(boxes, found.from_cells).max(axis=1),
        "map: masks' IoU": pairwise_iou(boxes, found.from_masks).max(axis=1),
        "map: in a likelier box": (_highest(_lies_in(boxes, boxes[likely]), plain[likely]) - plain).clip(-2, 2),
        "map: holds a likelier box": (_highest(_lies_in(boxes[likely], boxes).T, plain[likely]) - plain).clip(-2, 2),
    }


def contrast_cues(candidates: Candidates, column: int) -> Cues:
    """From the class's contrast map."""
    boxes, found = candidates.boxes, candidates.contrasts[column]
    claimed = [expit(CONTRAST_SHARPNESS * (found.heights - level)) for level in LEVELS.values()]
    inside, ring = (means.T for means in candidates.means(np.dstack([found.values, found.heights, *claimed])))
    n_cells = area(boxes) * found.values.size
    cues = {
        "value": inside[0],
        "ring value": ring[0],
        "height": inside[1],
        "ring height": ring[1],
        "peak": _peaks(found.heights, boxes),
        "top": np.full(len(boxes), found.values.max()),
    }
    for number, name in enumerate(LEVELS):
        cues |= {
            f"{name} share": inside[2 + number],
            f"{name} ring share": ring[2 + number],
            f"{name} covered": np.sqrt((inside[2 + number] * n_cells / claimed[number].sum()).clip(min=0)),
            f"{name} IoU": pairwise_iou(boxes, found.boxes[number]).max(axis=1),
        }
    return {f"map: contrast {name}": values for name, values in cues.items()}


def outline_cues(looks: np.ndarray) -> Cues:
    """How far each box is all of a kind inside, and unlike its ring."""
    _, inside, ring = np.hsplit(looks.astype(np.float32), 3)
    step, purity, around = (np.linalg.norm(vectors, axis=1) for vectors in (inside - ring, inside, ring))
    return {
        "outline: step": step / (step.mean() + 1e-6),
        "outline: purity": purity / (purity.mean() + 1e-6),
        "outline: cosine": (inside * ring).sum(axis=1) / (purity * around + 1e-6),
    }


def likeness_cues(bag: Bag, examples: Examples, prefix: str) -> Cues:
    """How like the class's examples in other images each box is, in size, shape and look."""
    others = examples.indices != bag.index
    others |= not others.any()
    sizes, known = bag.shapes.mean(axis=1), examples.shapes[others]
    larger = sizes - np.median(known.mean(axis=1))
    cues = {
        "size gap": np.abs(sizes[:, None] - known.mean(axis=1)).min(axis=1).clip(max=2),
        "larger": larger.clip(0, 2),
        "smaller": (-larger).clip(0, 2),
        "shape gap": np.abs(np.diff(bag.shapes) - np.diff(known).T).min(axis=1).clip(max=1.5),
    }
    for part, ours, theirs in zip(
        ("embedding", "inside", "ring"), _unit_parts(bag.looks), _unit_parts(examples.looks[others]), strict=True
    ):
        cosines = ours @ theirs.T
        mean = cosines.mean(axis=1)
        cues |= {f"nearest {part}": cosines.max(axis=1), f"mean {part}": mean, f"{part} below best": mean - mean.max()}
    return {f"{prefix}: {name}": values for name, values in cues.items()}


def context_cues(bag: Bag, scores: np.ndarray) -> Cues:
    """How each box stands to the others in its image, given the first round's `scores`."""
    boxes, chances, best = bag.boxes, expit(scores) / expit(scores.max()), scores.argmax()
    overlaps, distinct = pairwise_iou(boxes, boxes), nms(boxes, scores, 0.3, 20)
    held = np.sort(np.c_[np.zeros(len(boxes)), _lies_in(boxes[distinct], boxes).T * chances[distinct]], axis=1)
    embeddings, insides, _ = _unit_parts(bag.looks)
    return {
        "first score": scores,
        "best first score": np.full(len(boxes), scores.max()),
        "in a better box": (_lies_in(boxes, boxes) * chances).max(axis=1),
        "holds one": held[:, -1],
        "holds two": held[:, -2],
        "votes": np.log((overlaps > 0.6) @ chances + 1e-3),
        "best neighbour": ((overlaps > 0.4) * chances).max(axis=1),
        "best box: IoU": overlaps[best],
        "best box: embedding": embeddings @ embeddings[best],
        "best box: inside": insides @ insides[best],
        "best box: size gap": np.abs(bag.shapes.mean(axis=1) - bag.shapes[best].mean()).clip(max=2),
    }


def _lies_in(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """(n_inner, n_outer): whether the first lies in the second, and is less than half its size."""
    sizes = area(inner)[:, None]
    return (intersection(inner[:, None], outer) > NESTED * sizes) & (area(outer) > 2 * sizes)


def _highest(related: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(related, values, -np.inf).max(axis=1, initial=-np.inf)


def _peaks(heights: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The highest cell that each box reaches well into."""
    cells = boxes * np.tile(heights.shape[::-1], 2)
    rim = np.minimum(0.3, (cells[:, 2:] - cells[:, :2]) / 3)
    spans = np.hstack([np.floor(cells[:, :2] + rim), np.ceil(cells[:, 2:] - rim)]).astype(int).tolist()
    return np.array([heights[y0:y1, x0:x1].max(initial=0) for x0, y0, x1, y1 in spans])


def _unit_parts(looks: np.ndarray) -> np.ndarray:
    """Returns (3, n_boxes, LOOK_WIDTH)."""
    parts = looks.astype(np.float32).reshape(-1, 3, LOOK_WIDTH).transpose(1, 0, 2)
    return parts / np.linalg.norm(parts, axis=2, keepdims=True).clip(min=1e-6)
