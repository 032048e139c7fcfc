"""What a run's folder keeps of its exports, so that `run --boxes` can tell them from people's edits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wsod.artifacts.files import digest
from wsod.artifacts.json_files import read_json, write_json

EARLIER_BOXES = "earlier-boxes"
VERSION = 1


@dataclass(frozen=True)
class ExportNote:
    min_score: float | None = None
    outlined: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    """By image digest, for each box that was written as an outline alone: the outline's four sides, then the box's."""


def write_note(folder: Path, note: ExportNote) -> None:
    write_json(folder / EARLIER_BOXES / f"{digest(vars(note))}.json", VERSION, vars(note), levels=2)


def read_notes(folder: Path) -> list[ExportNote]:
    def parse(content: dict[str, Any]) -> ExportNote:
        outlined = {key: [list(map(float, row)) for row in rows] for key, rows in content["outlined"].items()}
        if any(len(row) != 8 for rows in outlined.values() for row in rows):
            raise ValueError("a row has other than eight numbers")
        return ExportNote(None if content["min_score"] is None else float(content["min_score"]), outlined)

    notes = (read_json(path, VERSION, parse, "Remove it.") for path in sorted((folder / EARLIER_BOXES).glob("*.json")))
    return [note for note in notes if note]
