"""Scores as plain text."""

import unicodedata
from collections.abc import Mapping, Sequence

from wsod.evaluation.metrics import Scores
from wsod.evaluation.misses import KINDS

HEADINGS = ["objects", "CorLoc", "mean Δ", "AP (11-point)", "AP (all points)", "classification AP"]


def align(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *widths = (max(map(_width, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0] + " " * (first - _width(row[0])), *map(str.rjust, row[1:], widths, strict=True)])
        for row in rows
    )


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if unicodedata.category(c) != "Mn")


def score_table(title: str, rows: Sequence[tuple[str, Scores]]) -> str:
    return align([[title, *HEADINGS], *([name, *score_cells(scores)] for name, scores in rows)])


def kinds_table(scores: Scores) -> str:
    rows: Mapping[str, Mapping[str, float]] = {
        "argmax boxes": scores.argmax_boxes,
        "top-ranked boxes": scores.ranked_boxes,
    }
    body = [[name, *(percent(shares.get(kind)) for kind in KINDS)] for name, shares in rows.items()]
    return align([["% of", *(kind.replace("_", " ") for kind in KINDS)], *body])


def coco_table(figures: Mapping[str, float | None]) -> str:
    headings = [name[:2].upper() + name[2:].replace("_", " ") for name in figures]
    return align([["", *headings], ["COCO", *map(percent, figures.values())]])


def score_cells(scores: Scores) -> list[str]:
    delta = "-" if scores.mean_delta is None else f"{scores.mean_delta:.3f}"
    aps = scores.map, scores.map_all_points, scores.classification_map
    return [str(scores.n_objects), percent(scores.corloc), delta, *map(percent, aps)]


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"
