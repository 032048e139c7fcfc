"""The report's verdicts, figures, tables and charts as HTML. Every name is escaped here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from urllib.parse import urlencode

import numpy as np

from wsod.artifacts.summary import Summary
from wsod.evaluation.metrics import Scores
from wsod.evaluation.misses import KINDS
from wsod.report import verdict_cards
from wsod.report.drawing import colour_of
from wsod.report.image_set import ImageSet
from wsod.report.tables import HEADINGS, percent, score_cells
from wsod.report.verdicts import verdict_label, worst_first

MEANINGS = {
    "hit": "IoU of at least 0.5 with an object of the class",
    "part": "lies mostly inside a larger object",
    "merged": "holds several objects",
    "too_large": "holds one object, or overlaps it loosely",
    "wrong_class": "is on an object of another class",
    "background": "is on no object",
}
COLUMNS = {
    "threshold": "The score from which a box of the class counts.",
    "pictures with a box": "How many have a box of the class.",
    "boxes": "How many boxes of the class count.",
    "tag, no box": "Pictures that are tagged with the class and have no box of it.",
    "box, no tag": "Pictures that have a box of the class and are not tagged with it.",
    "objects": "The true boxes of the class, without the difficult ones.",
    "CorLoc": "Of the pictures with the class, the percentage whose best box is on an object (IoU ≥ 0.5).",
    "mean Δ": "The mean of 1 − IoU for those best boxes. Lower is better.",
    "AP (11-point)": "The precision of the boxes, averaged over 11 levels of recall as in VOC2007. 100 is perfect.",
    "AP (all points)": "The same, over all levels of recall.",
    "classification AP": "How well pictures with the tag rank above the others. It can be 100 when every box is wrong.",
    "top-ranked boxes": "The kinds of the best boxes, as many as there are objects. The colours are explained below.",
}


def verdicts(summary: Summary | None, classes: Sequence[str], scored: bool) -> str:
    """`scored` tells whether the page has figures from true boxes, which speak for themselves."""
    title = '<section id="verdicts"><h2>Are the boxes good?</h2>'
    if summary is None:
        unknown = (
            '<p class="lead">This page cannot tell: it has no true boxes, and counts and tags say little about them. '
            "Look at the pictures below, or judge a random sample with <code>wsod review</code>.</p>"
        )
        return "" if scored else f"{title}{unknown}</section>"
    order = worst_first(summary)
    counts = Counter(verdict_label(summary.classes[name]) for name in order)
    lead = f"Classes by verdict: {', '.join(f'{count} {label}' for label, count in counts.items())}."
    if len(counts) > 1:
        lead += f" Look at <b>{escape(order[0])}</b> first."
    given: set[str] = {verdict.verdict for verdict in summary.classes.values()}
    meanings = {word: meaning for word, meaning in verdict_cards.MEANINGS.items() if word in given}
    if any(verdict.held_out or verdict.test for verdict in summary.classes.values()):
        meanings["held-out and test tags"] = (
            "How well tags are found in pictures that the model did not train on; not whether the boxes fit. "
            "Precision is the share of pictures with a box that have the tag, recall the share of tagged pictures "
            "that get a box, and false alarms the share of the others that get one."
        )
    cards = verdict_cards.verdict_list(summary, lambda name: _class_link(classes.index(name), name))
    return f'{title}<p class="lead">{lead}</p>{cards}{_legend(meanings)}</section>'


def figures(images: ImageSet, mean: Scores, notes: Sequence[str]) -> str:
    """The tiles of one set. `mean` is its score against true boxes, if it has any."""
    counts, tiles = images.counts, []
    if mean.map is not None:
        tiles.append(("mAP (11-point)", f"{percent(mean.map)}%", "Whether the boxes find every object, and no more."))
        tiles.append(("CorLoc", f"{percent(mean.corloc)}%", "How often the best box of a class is on an object of it."))
    meaning = "They reach their class's threshold."
    if n_unsure := int(counts.sum()) - images.n_above:
        meaning = f"{images.n_above:,} reach their class's threshold; {n_unsure:,} are the best of a tag, but below it."
    tiles.append(("Pictures", f"{len(counts):,}", f"{(~counts.any(axis=1)).sum():,} of them have no box."))
    tiles.append(("Boxes", f"{counts.sum():,}", meaning))
    if images.labels is not None:
        missed, untagged = (conflicts.any(axis=1) for conflicts in images.conflicts)
        link = _gallery_link(f"{(missed | untagged).sum():,}", {"set": images.name, "order": "conflict"})
        meaning = f"{missed.sum():,} with a tag that has no box; {untagged.sum():,} with a box that has no tag."
        tiles.append(("Pictures against their tags", link, meaning))
    body = "".join(f"<div><dt>{name}</dt><dd>{value}</dd><dd>{text}</dd></div>" for name, value, text in tiles)
    remarks = "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
    return f'<section><h2>{_of(images, "Figures")}</h2><dl class="figures">{body}</dl>{remarks}</section>'


def class_table(images: ImageSet, scores: Sequence[Scores], mean: Scores) -> str:
    """The worst class comes first. `scores` follow the classes, or are empty. Empty columns are left out."""
    classes, counts = images.found.classes, images.counts
    cells: dict[str, Sequence[object]] = {
        "threshold": [f"{threshold:.2f}" for threshold in images.thresholds],
        "pictures with a box": (counts > 0).sum(axis=0).tolist(),
        "boxes": counts.sum(axis=0).tolist(),
    }
    if images.labels is not None:
        cells["tag, no box"], cells["box, no tag"] = (conflicts.sum(axis=0).tolist() for conflicts in images.conflicts)
    means = {name: cell for name, cell in zip(HEADINGS, score_cells(mean), strict=True) if cell not in ("-", "0")}
    cells |= {name: [score_cells(scored)[HEADINGS.index(name)] for scored in scores] for name in means}
    head = "".join(f'<th><button type="button">{name}</button></th>' for name in ("class", *cells))
    if mean.ranked_boxes:
        cells["top-ranked boxes"] = [_bar(scored.ranked_boxes) for scored in scores]
        means["top-ranked boxes"] = _bar(mean.ranked_boxes)
        head += "<th>top-ranked boxes</th>"

    def row(title: str, values: Mapping[str, object]) -> str:
        data = "".join(f'<td data-label="{name}">{values.get(name, "")}</td>' for name in cells)
        return f'<tr><th scope="row">{title}</th>{data}</tr>'

    order, worst = _worst_first(images, scores)
    body = "".join(
        row(_class_link(column, classes[column]), {name: values[column] for name, values in cells.items()})
        for column in order
    )
    foot = row("mean", means) if means else ""
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    lead = f'<p class="lead">{worst}</p>' if worst and len(classes) > 1 else ""
    legend = _legend({name: meaning for name, meaning in COLUMNS.items() if name in cells})
    title = f"<h2>{_of(images, 'Classes')}</h2>"
    return f'<section id="classes">{title}{lead}<div class="wide">{table}</div>{legend}</section>'


def _worst_first(images: ImageSet, scores: Sequence[Scores]) -> tuple[list[int], str]:
    """The classes by AP, or else by how their boxes disagree with the tags, and a sentence on the first."""
    names = [f"<b>{escape(name)}</b>" for name in images.found.classes]
    if any(scored.map is not None for scored in scores):
        order = np.argsort([np.inf if scored.map is None else scored.map for scored in scores], kind="stable").tolist()
        if len({scored.map for scored in scores} - {None}) == 1:
            return order, ""
        return order, f"The worst class is {names[order[0]]}, with an AP of {percent(scores[order[0]].map)}%."
    if images.labels is None:
        return list(range(len(names))), ""
    wrong = np.logical_or(*images.conflicts)
    n_wrong, n_concerned = wrong.sum(axis=0), (wrong | (images.labels > 0)).sum(axis=0)
    order = np.argsort(-n_wrong / np.maximum(n_concerned, 1), kind="stable").tolist()
    if not n_wrong[worst := order[0]]:
        return order, ""
    share = f"{n_wrong[worst]:,} of the {n_concerned[worst]:,} pictures that have either"
    return order, f"The worst class by its tags is {names[worst]}: its boxes and tags disagree in {share}."


def _of(images: ImageSet, title: str) -> str:
    return f"{title} of the {images.name} pictures" if images.name else title


def error_kinds(mean: Scores) -> str:
    if not mean.argmax_boxes and not mean.ranked_boxes:
        return ""
    bars = {
        "The best box of each picture that holds the class": mean.argmax_boxes,
        "Top-ranked boxes, as many as there are objects": mean.ranked_boxes,
    }
    body = "".join(f"<h3>{title}</h3>{_bar(shares, labelled=True)}" for title, shares in bars.items())
    legend = _legend({f'<i class="swatch {kind}"></i>{_words(kind)}': MEANINGS[kind] for kind in KINDS})
    return f'<section id="errors"><h2>Kinds of error</h2>{body}{legend}</section>'


def curves(classes: Sequence[str], scores: Sequence[Scores]) -> str:
    charts = "".join(_curve(column, classes[column], scored) for column, scored in enumerate(scores) if scored.curve)
    title = (
        '<h2>Precision against recall</h2><p class="note">As the threshold falls, more of the objects are found '
        "(across) and a smaller share of the boxes is right (up). AP is about the shaded area.</p>"
    )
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
    return _gallery_link(f'<i class="swatch" style="--colour:{colour_of(column)}"></i>{escape(name)}', {"class": name})


def _gallery_link(html: str, filters: Mapping[str, str]) -> str:
    return f'<a href="#gallery" data-filters="{escape(urlencode(filters, errors="replace"))}">{html}</a>'


def _legend(meanings: Mapping[str, str]) -> str:
    items = "".join(f"<li><b>{term}:</b> {meaning}</li>" for term, meaning in meanings.items())
    return f'<ul class="legend">{items}</ul>'


def _bar(shares: Mapping[str, float], labelled: bool = False) -> str:
    parts = (
        f'<span class="{kind}" style="width:{100 * share:.2f}%" title="{_words(kind)}: {percent(share)}%">'
        f"{f'{share:.0%}' if labelled and share >= 0.03 else ''}</span>"
        for kind, share in shares.items()
    )
    return f'<div class="bar">{"".join(parts)}</div>'


def _words(kind: str) -> str:
    return kind.replace("_", " ")
