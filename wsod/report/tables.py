"""Scores as plain text."""

from collections.abc import Mapping, Sequence

from wsod.evaluation.metrics import Scores
from wsod.evaluation.misses import KINDS

HEADINGS = ["objects", "CorLoc", "mean Δ", "AP (11-point)", "AP (all points)", "classification AP"]


def align(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def score_table(title: str, rows: Sequence[tuple[str, Scores]]) -> str:
    return align([[title, *HEADINGS], *([name, *_cells(scores)] for name, scores in rows)])


def kinds_table(scores: Scores) -> str:
    rows: Mapping[str, Mapping[str, float]] = {
        "argmax boxes": scores.argmax_boxes,
        "top-ranked boxes": scores.ranked_boxes,
    }
    body = [[name, *(_percent(shares.get(kind)) for kind in KINDS)] for name, shares in rows.items()]
    return align([["% of", *(kind.replace("_", " ") for kind in KINDS)], *body])


def _cells(scores: Scores) -> list[str]:
    delta = "-" if scores.mean_delta is None else f"{scores.mean_delta:.3f}"
    aps = scores.map, scores.map_all_points, scores.classification_map
    return [str(scores.n_objects), _percent(scores.corloc), delta, *map(_percent, aps)]


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"
