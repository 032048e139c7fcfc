"""Text files: plain, JSON, YAML, TOML and delimited tables."""

import csv
import io
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from wsod.errors import UserError

MAX_TEXT_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**20
MAX_TITLE_ROWS = 20
MAX_NUMBER = 1e18
"""Its square still fits a float32."""
FORMULA = r"'*[=+\-@\t\r]"
"""Text that starts like this gets one more leading quote in a CSV, so a spreadsheet does not run it."""


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than {limit >> 20} MiB, the limit for such a file.\nPass a smaller one.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}).\nSave it as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: it holds NUL bytes, as UTF-16 does.\nSave it as UTF-8.")
    return text


def read_json(path: Path) -> Any:
    return _parse(path, read_text(path), "JSON", json.loads, ValueError)


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so `no` and `007` can be class names."""
    import yaml

    text = read_text(path, MAX_SETTINGS_BYTES)
    return _parse(path, text, "YAML", lambda text: yaml.load(text, yaml.BaseLoader), yaml.YAMLError)


def read_toml(path: Path) -> dict[str, Any]:
    return _parse(path, read_text(path, MAX_SETTINGS_BYTES), "TOML", tomllib.loads, ValueError)


def _parse(path: Path, text: str, form: str, parser: Callable[[str], Any], fault: type[Exception]) -> Any:
    try:
        return parser(text)
    except fault as error:
        raise UserError(f"{path} is not valid {form}: {' '.join(str(error).split())}.\nMend the file.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply.\nPass a plain {form} file.") from error


def number(given: Any, where: str) -> float:
    try:
        if abs(value := float(given)) <= MAX_NUMBER:
            return value
    except (ValueError, TypeError, OverflowError):
        pass
    raise UserError(f"{where}: {given!r:.40} is not a number.\nWrite it in digits, with a point for decimals.")


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """A picture's size as an annotation gives it. Many give none, or 0×0."""
    try:
        size = round(float(width)), round(float(height))
    except (ValueError, TypeError, OverflowError):
        return None
    return size if min(size) > 0 else None


def guard_formula(text: str) -> str:
    return re.sub(f"^(?={FORMULA})", "'", text)


def unguard_formula(cell: str) -> str:
    return re.sub(f"^'(?={FORMULA})", "", cell)


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's line number and its cells, stripped, as many as the header has."""
    delimiter: str

    def number(self, cell: str, where: str) -> float:
        """Spreadsheets part cells by semicolons where they write decimals with a comma."""
        return number(cell.replace(",", ".") if self.delimiter == ";" and "." not in cell else cell, where)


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
                return Table(header, [(line, _fit(row, len(header), path, line)) for line, row in body], delimiter)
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
