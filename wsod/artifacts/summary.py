"""summary.json: a run's verdict on each class, and the figures behind it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wsod.artifacts.json_files import read_json, write_json
from wsod.verdicts.classes import ClassVerdict
from wsod.verdicts.figures import BoxPrecision, TagScores

SUMMARY = "summary.json"
VERSION = 1


@dataclass(frozen=True)
class Contradiction:
    """A correction that says the opposite of a tag, and wins."""

    image: str
    name: str
    present: bool
    """What the person said."""


@dataclass(frozen=True)
class Summary:
    model: str
    """The digest of the model that the verdicts are about."""
    classes: dict[str, ClassVerdict]
    advice: list[str]
    """Sentences about the run as a whole."""
    contradictions: list[Contradiction]
    earlier_models: list[str]
    """The digests of the models that the folder held before, oldest first."""


def write_summary(folder: Path, summary: Summary) -> None:
    """Write `summary` into a run's `folder`."""
    content = asdict(summary)
    content["classes"] = {
        name: dict.fromkeys(("verdict", "reason", "next_step")) | fields for name, fields in content["classes"].items()
    }
    write_json(folder / SUMMARY, VERSION, content, levels=3)


def read_summary(folder: Path) -> Summary | None:
    """That of the run in `folder`. None if it has none, as an unfinished run or one of wsod 0.1."""
    return read_json(folder / SUMMARY, VERSION, _parsed, "Move it away, and `wsod run` will write it again.")


def _parsed(content: dict[str, Any]) -> Summary:
    def verdict(fields: dict[str, Any]) -> ClassVerdict:
        kinds = {"held_out": TagScores, "test": TagScores, "box_precision": BoxPrecision}
        return ClassVerdict(**fields | {name: fields[name] and kind(**fields[name]) for name, kind in kinds.items()})

    classes = {name: verdict(fields) for name, fields in content["classes"].items()}
    contradictions = [Contradiction(**fields) for fields in content["contradictions"]]
    return Summary(content["model"], classes, content["advice"], contradictions, content["earlier_models"])
