"""Tables that are not delimited text: the sheets of a workbook, and lists of JSON records."""

import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.text import HeaderTest, Table, find_header, rows_below
from wsod.errors import UserError, some_of

WORKBOOKS = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 2**28
MAX_CELLS = 20_000_000
"""Rows times columns, up to the last cell that has a value: all of them are laid out in memory."""


def read_workbook(source: Source, is_header: HeaderTest, wanted: str) -> tuple[Source, Table]:
    """The sheet that holds a table, and what is left of the source: of several such sheets, its split names one.

    `wanted` describes the header, for the message.
    """
    tables = {}
    for name, cells in _visible_sheets(source.path).items():
        rows = enumerate(cells, 1)
        if header := find_header(rows, is_header):
            tables[name] = Table(header, rows_below(header, rows, source.path))
    if not tables:
        raise UserError(f"{source.path} has no sheet with a header row of {wanted}.\nSee docs/data.md for the forms.")
    if len(tables) == 1 and source.split not in tables:
        return source, tables.popitem()[1]
    if source.split not in tables:
        choices = some_of([f"{source.path}:{name}" for name in tables], 6)
        raise UserError(f"{source.path} has several sheets with a table.\nPass one of {choices}.")
    return replace(source, split=None), tables[source.split]


def table_of_records(records: Sequence[tuple[int, Any]], path: Path) -> Table:
    """A row for each numbered record. Lists stay JSON, and Hugging Face's `objects` gives its fields as columns."""
    flat = []
    for line, record in records:
        if not isinstance(record, dict):
            raise UserError(f'{path}, record {line} is no object.\nWrite {{"file_name": "1.jpg", "labels": ["cat"]}}.')
        nested = record.get("objects")
        flat.append((line, record | {"objects": None} | nested if isinstance(nested, dict) else record))
    header = list(dict.fromkeys(key for _, record in flat for key, value in record.items() if value is not None))
    if len(header) * len(flat) > MAX_CELLS:
        raise UserError(f"{path} makes a table of over {MAX_CELLS:,} cells.\nKeep only the fields with tags or boxes.")
    return Table(header, [(line, [_text(record.get(key)) for key in header]) for line, record in flat])


def _visible_sheets(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_extent(path)
        with CalamineWorkbook.from_path(path) as workbook:
            return {
                sheet.name: _cells(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read as a workbook: {error}.\nSave it again as .xlsx with no password, or as CSV."
        ) from error


def _check_extent(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UserError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB.\nSave the table as CSV.")
        for part in parts:
            cells = re.findall(rb'c r="([A-Z]{1,9})(\d{1,12})"[^<>]*(?<!/)>', archive.read(part))
            letters = max((letters for letters, _ in cells), key=lambda name: (len(name), name), default=b"")
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            if columns * max((int(row) for _, row in cells), default=0) > MAX_CELLS:
                raise UserError(f"{path} has a sheet of over {MAX_CELLS:,} cells.\nClear those outside the table.")


def _cells(sheet: Any) -> list[list[str]]:
    """Cells that are merged down a column all hold the value of the first, as one tag for several rows."""
    rows = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(value: Any) -> str:
    """A value as a CSV would hold it."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(getattr(value, "value", value)).strip()  # an error's value is like #N/A
