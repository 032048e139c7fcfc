"""The report's figures, tables and charts as HTML. Every name is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from wsod.datasets.detections import Detections
from wsod.evaluation.metrics import Scores
from wsod.evaluation.misses import KINDS
from wsod.report.drawing import colour_of
from wsod.report.tables import HEADINGS, percent, score_cells

MEANINGS = {
    "hit": "IoU of at least 0.5 with an object of the class",
    "part": "lies mostly inside a larger object",
    "merged": "holds several objects",
    "too_large": "holds one object, or overlaps it loosely",
    "wrong_class": "is on an object of another class",
    "background": "is on no object",
}


def summary(confident: Detections, threshold: float, mean: Scores, notes: Sequence[str]) -> str:
    n_bare = len(confident.images) - len(np.unique(confident.box_images))
    figures = {
        "pictures": f"{len(confident.images):,}",
        "classes": str(len(confident.classes)),
        f"boxes scoring ≥ {threshold:.2f}": f"{len(confident.boxes):,}",
        "pictures with no box": f"{n_bare:,}",
    }
    scores = {"mAP (11-point)": mean.map, "CorLoc": mean.corloc, "classification mAP": mean.classification_map}
    figures |= {name: percent(value) + "%" for name, value in scores.items() if value is not None}
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
    return f'<dl class="figures">{tiles}</dl>' + "".join(f'<p class="note">{escape(note)}</p>' for note in notes)


def class_table(confident: Detections, scores: Sequence[Scores], mean: Scores) -> str:
    """`scores` follow the classes, or are empty. Columns with nothing to show are left out."""
    n_classes = len(confident.classes)
    pairs = np.unique(confident.box_images * n_classes + confident.box_classes)
    counts = [np.bincount(columns, minlength=n_classes) for columns in (pairs % n_classes, confident.box_classes)]
    shown = [index for index, cell in enumerate(score_cells(mean)) if cell not in ("-", "0")]

    def row(title: str, numbers: Sequence[object], own: Scores) -> str:
        cells = [*numbers, *(score_cells(own)[index] for index in shown)]
        bar = f"<td>{_bar(own.ranked_boxes)}</td>" if mean.ranked_boxes else ""
        return f'<tr><th scope="row">{title}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}{bar}</tr>'

    body = "".join(
        row(_class_link(column, name), [count[column] for count in counts], scores[column] if scores else Scores())
        for column, name in enumerate(confident.classes)
    )
    headings = ["class", "pictures with a box", "boxes", *(HEADINGS[index] for index in shown)]
    head = "".join(f"<th>{name}</th>" for name in headings + ["top-ranked boxes"] * bool(mean.ranked_boxes))
    foot = row("mean", ["", ""], mean) if shown else ""
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    return f'<section id="classes"><h2>Classes</h2><div class="wide">{table}</div></section>'


def error_kinds(mean: Scores) -> str:
    if not mean.argmax_boxes and not mean.ranked_boxes:
        return ""
    bars = {
        "The best box of each picture that holds the class": mean.argmax_boxes,
        "Top-ranked boxes, as many as there are objects": mean.ranked_boxes,
    }
    body = "".join(f"<h3>{title}</h3>{_bar(shares, labelled=True)}" for title, shares in bars.items())
    legend = "".join(f'<li><i class="{kind}"></i><b>{_words(kind)}</b> {MEANINGS[kind]}</li>' for kind in KINDS)
    return f'<section id="errors"><h2>Kinds of error</h2>{body}<ul class="legend">{legend}</ul></section>'


def curves(classes: Sequence[str], scores: Sequence[Scores]) -> str:
    charts = "".join(_curve(column, classes[column], own) for column, own in enumerate(scores) if own.curve)
    title = "<h2>Precision (up) against recall (across)</h2>"
    return f'<section id="curves">{title}<div class="charts">{charts}</div></section>' if charts else ""


def _curve(column: int, name: str, scores: Scores) -> str:
    points = " ".join(f"{recall},{100 - 100 * precision:.1f}" for recall, precision in enumerate(scores.curve))
    return (
        f"<figure><figcaption>{_class_link(column, name)}<span>AP {percent(scores.map)}</span></figcaption>"
        f'<svg viewBox="-9 -3 112 114" role="img" aria-label="Precision against recall for {escape(name)}">'
        '<path class="grid" d="M0 0H100V100H0ZM0 50H100M50 0V100"/>'
        '<text x="-7" y="4">1</text><text x="-7" y="109">0</text><text x="96" y="109">1</text>'
        f'<polygon points="0,100 {points} 100,100"/><polyline points="{points}"/></svg></figure>'
    )


def _class_link(column: int, name: str) -> str:
    swatch = f'<i style="background:{colour_of(column)}"></i>'
    return f'<a href="#gallery" data-class="{column}">{swatch}{escape(name)}</a>'


def _bar(shares: Mapping[str, float], labelled: bool = False) -> str:
    parts = (
        f'<span class="{kind}" style="width:{100 * share:.2f}%" title="{_words(kind)}: {percent(share)}%">'
        f"{f'{share:.0%}' if labelled and share >= 0.03 else ''}</span>"
        for kind, share in shares.items()
    )
    return f'<div class="bar">{"".join(parts)}</div>'


def _words(kind: str) -> str:
    return kind.replace("_", " ")
