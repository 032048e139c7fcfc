"""The tags in the cells of a table's label column."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.model import Entry, class_key
from wsod.datasets.readers.text import json_in_cell, unguard_formula
from wsod.errors import UserError, some_of

SEPARATORS = r"[,;|\n]"
QUOTED = r"""(?:'([^']*)'|"([^"]*)")"""


def tags_in(cell: str, where: str) -> list[str]:
    """Several tags are parted by , ; | or line breaks, or written as a list in JSON, Python or SQL."""
    if not is_list(cell):
        return [unguard_formula(tag.strip()) for tag in re.split(SEPARATORS, cell) if tag.strip()]
    parsed, inside = json_in_cell(cell), cell[1:-1]
    if isinstance(parsed, list) and all(isinstance(tag, str | int) for tag in parsed):
        tags = [str(tag) for tag in parsed]
    elif re.search(r"[\[\]{}]|^\s*:|,\s*:", outside := re.sub(QUOTED, "", inside)):
        raise UserError(
            f"{where}: the cell {cell!r:.60} holds JSON or nested lists, not tags.\n"
            "Write the names of the classes alone, such as `cat;dog`."
        )
    elif re.fullmatch(r"[\s,]*", outside):
        tags = [single or double for single, double in re.findall(QUOTED, inside)]
    else:
        tags = [tag.strip().strip("'\"") for tag in re.split(SEPARATORS, inside)]
    return [tag.strip() for tag in tags if tag.strip()]


def is_list(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}") or cell.startswith(("[[", '{"', '[{"', "('", '("')) or cell == "()"


def split_at_spaces(path: Path, entries: Sequence[Entry], plural: bool) -> tuple[list[str], list[str]]:
    """Where spaces part the tags, as in `cat dog`, split them in `entries`. Returns notes and problems.

    They do if a name is made only of other classes' names. They also do if the column's name is `plural`, and a few
    words make up many names of several lengths. They never do in a table that gives an image several tags otherwise.
    """
    names = {class_key(tag) for entry in entries for tag in entry.tags or ()}
    phrases = {name: name.split() for name in sorted(names) if " " in name}
    words = Counter(word for parts in phrases.values() for word in parts)
    compound = [name for name, parts in phrases.items() if names.issuperset(parts)]
    recombined = len(phrases) > len(words) and len({len(parts) for parts in phrases.values()}) > 1
    advice = "To leave no doubt, part tags with `;` and join the words of one class with `_`."
    if any(len(set(entry.tags or ())) > 1 for entry in entries):
        return [], _doubt(path, compound, advice)
    if recombined and plural:
        compound = list(phrases)
    chosen = set(compound)
    for entry in entries:
        if entry.tags and class_key(entry.tags[0]) in chosen:
            entry.tags = entry.tags[0].split()
    sharing = [
        name
        for name, parts in phrases.items()
        if name not in chosen and (recombined or ((compound or plural) and not names.isdisjoint(parts)))
    ]
    note = f"{path}: {some_of([*map(repr, compound)])} is read as several tags, parted by spaces. {advice}"
    return [note] if compound else [], _doubt(path, sharing, advice)


def _doubt(path: Path, names: list[str], advice: str) -> list[str]:
    problem = f"{path}: {some_of([*map(repr, names)])} is read as one class, but may be several tags. {advice}"
    return [problem] if names else []
