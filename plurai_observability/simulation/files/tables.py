"""Reads a table of text from a CSV, TSV or xlsx file, as spreadsheets and people save one.

The caller names the columns that it needs. The header is the row that has them, which tells it
from a title above, and tells which separator the file uses.
"""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.simulation.files.read import read_bytes, read_text
from plurai_observability.util.matchers import folded
from plurai_observability.util.wording import listed

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEADER_WITHIN = 30
_SMALLER = "Split it into several files."
_TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum):?")
_FIXED_FORMAT = re.compile(r"(0*)(?:\.(0+))?(%?)")

Line = tuple[int, list[str]]
"""A row's number in the file, and its cells."""


@dataclass
class _Header:
    position: int
    names: list[str]
    found: int
    """How many of the needed columns it has."""

    @property
    def rank(self) -> tuple[int, int]:
        return self.found, sum(map(bool, self.names))


def column_key(name: str) -> str:
    """Names of columns are compared without case, or space around them."""
    return folded(name).strip()


def read_table(path: Path, needed: Collection[str]) -> list[dict[str, str]]:
    """Each row that is not empty, by `column_key`. Raises `FileMistake`."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise FileMistake("cases are read from .csv, .tsv and .xlsx files. Save it as one of them.")
    lines = _sheet_lines(path, needed) if suffix == ".xlsx" else _text_lines(path, needed)
    if not lines:
        raise FileMistake("the table is empty. Add a header and a row for each case.")
    header = _find_header(lines, needed)
    names, number = header.names, lines[header.position][0]
    if missing := [name for name in needed if name not in names]:
        raise FileMistake(
            f"has no column {missing[0]!r}, which the scenario fills in. Its header seems to "
            f"be: {listed(filter(None, names), 12)}. Rename the column or the placeholder.",
            number,
        )
    for name in (*needed, "id"):
        if names.count(name) > 1:
            raise FileMistake(f"two columns are named {name!r}. Rename one.", number)
    rows: dict[int, dict[str, str]] = {}
    for number, cells in lines[header.position + 1 :]:
        if suffix != ".xlsx" and any(map(str.strip, cells[len(names) :])):
            raise FileMistake(
                f"the row has {len(cells)} cells, and the header {len(names)}. Put double quotes "
                "around a cell that holds the separator.",
                number,
            )
        # A header that is repeated, as where two exports were joined, is no case.
        if len(names) == 1 or list(map(column_key, cells)) != names:
            rows[number] = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    if len(rows) > 1:
        _refuse_notes(rows, needed)
    return list(rows.values())


def _refuse_notes(rows: dict[int, dict[str, str]], needed: Collection[str]) -> None:
    """A row of units at the top, or a total or a footnote at the end, must not be played."""
    for number in (min(rows), max(rows)):
        row = rows[number]
        others = [other for other in rows.values() if other is not row]
        gaps = [name for name in needed if not row[name] and all(other[name] for other in others)]
        label = column_key(next(filter(str.strip, row.values()), ""))
        is_sparse = len(gaps) > max(1, len(needed) / 2)
        if (gaps and _TOTAL.fullmatch(label)) or (
            is_sparse and (len(gaps) == len(needed) or not row.get("id"))
        ):
            raise FileMistake(
                f"the row seems to be a total or a note: only it leaves {listed(gaps)} empty. "
                "Remove it. If it is a case, move it between two others.",
                number,
            )


def _find_header(lines: list[Line], needed: Collection[str]) -> _Header:
    headers = []
    for position, (_, cells) in enumerate(lines[:_HEADER_WITHIN]):
        names = [column_key(cell) for cell in cells]
        headers.append(_Header(position, names, sum(name in names for name in needed)))
    return max(headers, key=lambda header: header.rank, default=_Header(0, [], 0))


def _text_lines(path: Path, needed: Collection[str]) -> list[Line]:
    text = read_text(path, limits.TABLE_BYTES, _SMALLER, "In Excel, choose CSV UTF-8.")

    def header_with(separator: str) -> tuple[_Header, list[Line]]:
        rows = csv.reader(io.StringIO(text[: limits.MEGABYTE // 10]), delimiter=separator)
        lines = [(0, cells) for cells in rows if any(map(str.strip, cells))]
        return _find_header(lines, needed), lines

    separator = max(_SEPARATORS, key=lambda each: header_with(each)[0].rank)
    header, lines = header_with(separator)
    if len(header.names) == 1:
        # With one column, nothing says which separator the spreadsheet would have quoted.
        separator = _NO_SEPARATOR
    is_spaced = bool(lines) and any(cell[:1] == " " for cell in lines[header.position][1][1:])
    try:
        return _split(text, delimiter=separator, skipinitialspace=is_spaced)
    except FileMistake:
        if separator != "\t" and path.suffix.lower() != ".tsv":
            raise
        # Google Sheets writes a TSV's quotes as they are.
        return _split(text, delimiter=separator, quoting=csv.QUOTE_NONE)


def _split(text: str, **dialect: Any) -> list[Line]:
    reader = csv.reader(io.StringIO(text), strict=True, **dialect)
    lines: list[Line] = []
    start = 1
    try:
        for cells in reader:
            _add(lines, start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise FileMistake(
            f"the row cannot be read: {error}. Close each quoted cell, and write a quote inside "
            'one as "".',
            start,
        ) from None
    return lines


def _add(lines: list[Line], number: int, cells: list[str]) -> None:
    if any(map(str.strip, cells)):
        lines.append((number, cells))
    if len(lines) > limits.CASES + _HEADER_WITHIN:
        raise FileMistake(f"the table has over {limits.CASES:,} rows. {_SMALLER}")


def _sheet_lines(path: Path, needed: Collection[str]) -> list[Line]:
    """Of the one visible sheet that has the columns."""
    data = read_bytes(path, limits.TABLE_BYTES, _SMALLER)
    try:
        with warnings.catch_warnings():
            # openpyxl warns of each feature that it would lose in saving, which we never do.
            warnings.simplefilter("ignore")
            sheets = dict(_sheets(data))
    except FileMistake:
        raise
    except Exception as error:
        # A damaged workbook raises whatever its zip or XML reader does.
        raise FileMistake(
            f"cannot be read as a workbook: {error}. Save it again as .xlsx, with no password."
        ) from None
    found = {name: _find_header(lines, needed).found for name, lines in sheets.items() if lines}
    if len(whole := [name for name, count in found.items() if count == len(needed)]) > 1:
        raise FileMistake(
            f"the sheets {listed(whole)} all have these columns. Keep one, or hide the others."
        )
    return sheets[max(found, key=found.__getitem__)] if found else []


def _sheets(data: bytes) -> Iterator[tuple[str, list[Line]]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.JSON_BYTES:
            limit = limits.JSON_BYTES // limits.MEGABYTE
            raise FileMistake(f"the workbook unpacks to over {limit} MB. {_SMALLER}")
    # One reading gives each formula's stored result, and the other shows where formulas are.
    books: list[Any] = [
        load_workbook(io.BytesIO(data), read_only=True, data_only=results)
        for results in (True, False)
    ]
    for sheet, formulas in zip(*(book.worksheets for book in books), strict=True):
        if sheet.sheet_state != "visible":
            continue
        for each in (sheet, formulas):
            # The size that a file states for a sheet is often wrong.
            each.reset_dimensions()
        lines: list[Line] = []
        for number, (cells, written) in enumerate(zip(sheet.rows, formulas.rows, strict=True), 1):
            for cell, source in zip(cells, written, strict=True):
                if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise FileMistake(
                        f"the formula in {source.coordinate} has no stored result. Open the file "
                        "in a spreadsheet and save it again."
                    )
            _add(lines, number, [_cell_text(cell.value, cell.number_format) for cell in cells])
        yield sheet.title, lines


def _cell_text(value: object, number_format: str | None) -> str:
    """What was typed, as far as a workbook keeps it. Dates and times are in ISO 8601."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number_text(value, number_format or "")
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case datetime.time() if not value.second:
            return value.isoformat("minutes")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case str():
            from openpyxl.utils.escape import unescape

            return unescape(value).replace("\r\n", "\n")
    return str(value)


def _number_text(number: float, number_format: str) -> str:
    """Keeps the zeros of a format such as 00000 or 0.00, and never rounds a digit away."""
    fixed = _FIXED_FORMAT.fullmatch(number_format.removeprefix("#,##"))
    width, decimals, percent = fixed.groups("") if fixed else ("", "", "")
    number *= 100 if percent else 1
    # A spreadsheet keeps 15 digits, and what follows them is the noise of binary fractions.
    text = str(number) if isinstance(number, int) else f"{number:.15g}"
    if "e" in text:
        return text + percent
    whole, _, fraction = text.partition(".")
    fraction = fraction.ljust(len(decimals), "0")
    return whole.zfill(len(width)) + (f".{fraction}" if fraction else "") + percent
