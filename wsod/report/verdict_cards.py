"""Verdicts as HTML, for the report and the review page. Every name is escaped here."""

import re
from collections.abc import Callable, Mapping, Sequence
from html import escape

from wsod.artifacts.summary import Summary
from wsod.report.verdicts import verdict_label, worst_first
from wsod.verdicts.classes import MIN_JUDGED, ClassVerdict
from wsod.verdicts.figures import CONFIDENCE, BoxPrecision, TagScores

MEANINGS = {
    "not learned": "It finds its tag no better than chance.",
    "doubtful": "Something speaks against its boxes.",
    "unchecked": "Nothing speaks against its boxes, but nobody has looked at them.",
    "checked": "A person judged a random sample of its boxes.",
}


def verdict_list(summary: Summary, title: Callable[[str], str] = escape) -> str:
    """A card for each class, the worst first, and then the run's advice. `title` gives the HTML of a class's name."""
    cards = "".join(_verdict_card(title(name), summary.classes[name]) for name in worst_first(summary))
    return f'<ul class="verdicts">{cards}</ul>' + "".join(f"<p>{_prose(text)}</p>" for text in summary.advice)


def estimate_list(estimates: Mapping[str, BoxPrecision | None]) -> str:
    """A card with each class's box precision alone, for a run that has no verdicts."""

    def card(name: str, sample: BoxPrecision | None) -> str:
        if sample is None:
            return _card(escape(name), "unchecked", "<p>None of its boxes was judged.</p>")
        figures = (
            f"<p>{sample.accepted} of {sample.judged} random boxes were right, a precision of {sample.precision:.0%} "
            f"({CONFIDENCE:.0%} interval: {sample.low:.0%} to {sample.high:.0%}).</p>"
        )
        return _card(escape(name), f"checked: {sample.grade}", _interval(sample) + figures)

    return f'<ul class="verdicts">{"".join(card(*item) for item in estimates.items())}</ul>'


def too_few(samples: Mapping[str, Sequence[bool]]) -> str:
    """A sentence on each class whose answers are too few to change its verdict."""
    return "".join(
        f"<p><b>{escape(name)}:</b> {sum(sample)} of {len(sample)} judged boxes were right, "
        f"but an estimate needs at least {MIN_JUDGED} answers.</p>"
        for name, sample in samples.items()
        if 0 < len(sample) < MIN_JUDGED
    )


def _verdict_card(title: str, verdict: ClassVerdict) -> str:
    body = [
        _interval(verdict.box_precision) if verdict.box_precision and verdict.verdict == "checked" else "",
        f"<p>{_prose(verdict.reason)}</p><p><b>Next:</b> {_prose(verdict.next_step)}</p>",
        _tag_line("Held-out", verdict.held_out),
        _tag_line("Test", verdict.test),
    ]
    return _card(title, verdict_label(verdict), "".join(body))


def _card(title: str, label: str, body: str) -> str:
    return f'<li data-verdict="{label}"><h3><span>{title}</span><span class="verdict">{label}</span></h3>{body}</li>'


def _interval(sample: BoxPrecision) -> str:
    words = f"Box precision {sample.precision:.0%}, between {sample.low:.0%} and {sample.high:.0%}"
    return (
        f'<div class="interval" role="img" aria-label="{words}" title="{words}">'
        f'<span style="left:{sample.low:.1%};width:{sample.high - sample.low:.1%}"></span>'
        f'<b style="left:{sample.precision:.1%}"></b></div>'
    )


def _tag_line(kind: str, scores: TagScores | None) -> str:
    if scores is None:
        return ""
    shares = {"precision": scores.precision, "recall": scores.recall, "false alarms": scores.false_alarms}
    figures = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share is not None)
    counts = f"{scores.positives:,} with it, {scores.negatives:,} without"
    return f'<p class="note">{kind} tags ({counts}): {figures}.</p>' if figures else ""


def _prose(text: str) -> str:
    """Escaped, with each `wsod` command in backticks as code."""
    return re.sub(r"`(wsod \w+|negative)`", r"<code>\1</code>", escape(text))
