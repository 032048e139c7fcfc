"""Text files: plain, JSON, YAML, TOML and delimited tables, and the values in them."""

import csv
import io
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from wsod.errors import UserError

MAX_TEXT_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**20
MAX_TITLE_ROWS = 20
MAX_TOML_DOTS = 100
"""In one line. The parser's time grows with the square of the number of parts in a key."""
MAX_YAML_BRACKETS = 20
"""Open at once. The parser goes over all of them for every word that it reads."""
MAX_NUMBER = 1e18
"""Its square still fits a float32."""
FORMULA = r"'*[=+\-@\t\r]"
"""Text that starts like this gets one more leading quote in a CSV, so a spreadsheet does not run it."""

HeaderTest = Callable[[list[str]], bool]
"""Whether a row, after `column_key`, is a table's header."""


def check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than {limit >> 20} MiB, the limit for such a file.\nPass a smaller one.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    check_size(path, limit)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}).\nSave it as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: it holds NUL bytes, as UTF-16 does.\nSave it as UTF-8.")
    return text


def read_json(path: Path) -> Any:
    return _parse(path, read_text(path), "JSON", json.loads, ValueError)


def read_json_lines(path: Path) -> list[tuple[int, Any]]:
    """Each line's number and value."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(n, _parse(f"{path}, line {n}", text, "JSON", json.loads, ValueError)) for n, text in lines if text.strip()]


def json_in_cell(cell: str) -> Any:
    """The list or object that a table's cell holds as JSON, or else None."""
    try:
        return json.loads(cell) if cell.startswith(("[", "{")) else None
    except ValueError, RecursionError:
        return None


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so `no` and `007` can be class names."""
    import yaml

    text = read_text(path, MAX_SETTINGS_BYTES)
    depths = accumulate((1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", text)), lambda a, b: max(a + b, 0))
    if max(depths, default=0) > MAX_YAML_BRACKETS:
        raise UserError(f"{path} is nested too deeply.\nKeep it within {MAX_YAML_BRACKETS} levels of brackets.")
    return _parse(path, text, "YAML", lambda text: yaml.load(text, yaml.BaseLoader), yaml.YAMLError)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_SETTINGS_BYTES)
    for line, content in enumerate(text.split("\n"), 1):
        if len(re.findall(r"\.+", content)) > MAX_TOML_DOTS:
            raise UserError(f"{path}, line {line} has more than {MAX_TOML_DOTS} dotted parts.\nShorten or split it.")
    return _parse(path, text, "TOML", tomllib.loads, ValueError)


def _parse(path: Path | str, text: str, form: str, parser: Callable[[str], Any], fault: type[Exception]) -> Any:
    try:
        return parser(text)
    except fault as error:
        raise UserError(f"{path} is not valid {form}: {' '.join(str(error).split())}.\nMend the file.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply.\nPass a plain {form} file.") from error


def objects_in(items: Any, where: str) -> list[dict[str, Any]]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UserError(f"{where} is not a list of objects.\nMend the file, or export it again.")
    return items


def object_field(item: dict[str, Any], field: str, where: str) -> dict[str, Any]:
    if not isinstance(value := item.get(field), dict):
        raise UserError(f'{where} has no object "{field}".\nMend the file, or export it again.')
    return value


def text_field(item: dict[str, Any], field: str, where: str) -> str:
    if not isinstance(value := item.get(field), str | int) or not str(value).strip():
        raise UserError(f'{where} has no "{field}".\nAdd it.')
    return str(value).strip()


def number(given: Any, where: str) -> float:
    try:
        if abs(value := float(given)) <= MAX_NUMBER:
            return value
    except ValueError, TypeError, OverflowError:
        pass
    raise UserError(f"{where}: {given!r:.40} is not a number.\nWrite it in digits, with a point for decimals.")


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """A picture's size as an annotation gives it. Many give none, or 0×0."""
    try:
        size = round(float(width)), round(float(height))
    except ValueError, TypeError, OverflowError:
        return None
    return size if min(size) > 0 and max(size) < 2**31 else None


def guard_formula(text: str) -> str:
    return re.sub(f"^(?={FORMULA})", "'", text)


def unguard_formula(cell: str) -> str:
    return re.sub(f"^'(?={FORMULA})", "", cell)


def column_key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def words_of(name: str) -> list[str]:
    """In lower case, with numbers apart: `LabelName_2` is label, name and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's line number and its cells, stripped, as many as the header has."""
    delimiter: str = ","

    def column(self, index: int) -> list[str]:
        return [row[index] for _, row in self.rows]

    def number(self, cell: str, where: str) -> float:
        """Spreadsheets part cells by semicolons where they write decimals with a comma."""
        return number(cell.replace(",", ".") if self.delimiter == ";" and "." not in cell else cell, where)


def read_rows(path: Path, is_header: HeaderTest, wanted: str) -> Table:
    """Read a table split by commas, semicolons or tabs: whichever makes one of the first rows a header.

    `wanted` describes the header, for the message.
    """
    text = read_text(path)
    csv.field_size_limit(MAX_TEXT_BYTES)  # one cell may hold all the outlines of an image
    fault = f"it has no header row with {wanted}"
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        header: list[str] = []
        try:
            if header := find_header(rows, is_header):
                return Table(header, rows_below(header, rows, path), delimiter)
        except csv.Error as error:
            if header:
                fault = f"line {reader.line_num} is not valid CSV ({error})"
    raise UserError(f"{path} cannot be read as a table: {fault}.\nSee docs/data.md for the forms of table.")


def find_header(rows: Iterator[tuple[int, list[str]]], is_header: HeaderTest) -> list[str]:
    """Take numbered rows up to and with the header, and return it. It is empty if the first rows hold none."""
    return next((row for _, row in islice(rows, MAX_TITLE_ROWS) if is_header([*map(column_key, row)])), [])


def rows_below(header: list[str], rows: Iterator[tuple[int, list[str]]], path: Path) -> list[tuple[int, list[str]]]:
    """The numbered rows that are neither empty nor the header again, each as wide as the header."""
    width, body = len(header), [(line, row) for line, row in rows if any(row) and row != header]
    for line, row in body:
        if any(row[width:]):
            raise UserError(
                f"{path}, line {line}: {len(row)} cells, but the header has {width}.\n"
                "Put quotes around a cell that holds the separator."
            )
    return [(line, (row + [""] * width)[:width]) for line, row in body]
