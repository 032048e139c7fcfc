"""A run's verdicts as plain text."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import get_args

from wsod.artifacts.summary import Summary
from wsod.errors import some_of
from wsod.report.tables import align
from wsod.verdicts.classes import ClassVerdict, Verdict
from wsod.verdicts.figures import TagScores

WIDTH = 100
MAX_NAMES = 12


def verdict_label(verdict: ClassVerdict) -> str:
    """The verdict in a few words. `checked` alone would read as praise, so it comes with what the check found."""
    if verdict.verdict != "checked" or (sample := verdict.box_precision) is None:
        return verdict.verdict
    return f"checked{'' if sample.current else ' earlier'}: {sample.grade}"


def worst_first(summary: Summary) -> list[str]:
    """The names of the classes. Boxes that were checked and found bad come before all others."""

    def rank(name: str) -> tuple[int, float]:
        verdict = summary.classes[name]
        sample = verdict.box_precision if verdict.verdict == "checked" else None
        place = -1 if sample and sample.grade == "bad" else get_args(Verdict).index(verdict.verdict)
        return place, sample.precision if sample else 1 if verdict.agreement is None else verdict.agreement

    return sorted(summary.classes, key=rank)


def verdict_text(summary: Summary) -> str:
    """The tables of figures, then each class's verdict with its reason and next step, and the run's advice."""
    classes = {name: summary.classes[name] for name in worst_first(summary)}
    parts = [
        _tag_table("held-out", {name: verdict.held_out for name, verdict in summary.classes.items()}),
        _tag_table("test", {name: verdict.test for name, verdict in summary.classes.items()}),
    ]
    alike = defaultdict(list)
    for name, verdict in classes.items():
        alike[verdict_label(verdict), verdict.reason, verdict.next_step].append(name)
    for (label, reason, next_step), names in alike.items():
        heading = f"{some_of(names, MAX_NAMES)} — {label}"
        parts.append("\n".join([_wrapped(heading), _wrapped(reason, "  "), _wrapped(f"Next: {next_step}", "  ")]))
    return "\n\n".join(filter(None, [*parts, *map(_wrapped, summary.advice)]))


def _tag_table(kind: str, classes: Mapping[str, TagScores | None]) -> str:
    rows = [
        [name, str(scores.positives), str(scores.negatives)]
        + ["-" if share is None else f"{share:.0%}" for share in (scores.precision, scores.recall, scores.false_alarms)]
        for name, scores in classes.items()
        if scores
    ]
    table = align([["class", "with it", "without", "precision", "recall", "false alarms"], *rows])
    return f"How well the tags of {kind} pictures are found (not whether the boxes fit):\n{table}" if rows else ""


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.indent(
        textwrap.fill(text, WIDTH - len(indent), break_long_words=False, break_on_hyphens=False), indent
    )
