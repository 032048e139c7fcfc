"""Text files, and the delimited tables in them."""

import csv
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wsod.errors import UserError

MAX_TEXT_BYTES = 2**30
MAX_TITLE_ROWS = 20


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is larger than 1 GiB, the limit for a text file.\nSplit it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}).\nSave it as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: it holds NUL bytes, as UTF-16 does.\nSave it as UTF-8.")
    return text


def number(text: str | None, where: str) -> float:
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise UserError(f"{where}: {text or ''!r} is not a number.\nWrite it in digits, with a point for decimals.")


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's line number and its cells, stripped, as many as the header has."""


def read_rows(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Table:
    """Read a table split by commas, semicolons or tabs: whichever makes one of the first rows a header.

    `is_header` sees a row's cells after `column_key`. `wanted` describes the header, for the message.
    """
    text = read_text(path)
    fault = f"it has no header row with {wanted}"
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        header: list[str] = []
        try:
            header = next((r for r in islice(rows, MAX_TITLE_ROWS) if is_header([*map(column_key, r)])), [])
            if header:
                body = ((reader.line_num, row) for row in rows if any(row) and row != header)
                return Table(header, [(line, _fit(row, len(header), path, line)) for line, row in body])
        except csv.Error as error:
            if header:
                fault = f"line {reader.line_num} is not valid CSV ({error})"
    raise UserError(f"{path} cannot be read as a table: {fault}.\nSee docs/data.md for the forms of table.")


def _fit(row: list[str], width: int, path: Path, line: int) -> list[str]:
    if any(row[width:]):
        raise UserError(
            f"{path}, line {line}: {len(row)} cells, but the header has {width}.\n"
            "Put quotes around a cell that holds the separator."
        )
    return (row + [""] * width)[:width]
