"""Prints the start of a document's text: `python -m <this module> PATH CHARACTERS`.

It runs as a process of its own, because only a process can be stopped when a parser runs away.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def _workbook_lines(path: Path) -> Iterator[str]:
    from openpyxl import load_workbook

    # A cell gives either its formula or its saved value, depending on how the file was opened.
    formulas = load_workbook(path, read_only=True)
    values = load_workbook(path, read_only=True, data_only=True)
    sheets: Any = zip(formulas.worksheets, values.worksheets, strict=True)
    for written, saved in sheets:
        yield f"[{written.title}]"
        # Some programs save a wrong sheet size, which would hide rows.
        written.reset_dimensions()
        saved.reset_dimensions()
        for cells, results in zip(written.rows, saved.values, strict=True):
            if line := "\t".join(map(_cell_text, cells, results)).rstrip("\t"):
                yield line


def _cell_text(cell: Any, saved: Any) -> str:
    if cell.data_type != "f":
        return "" if saved is None else str(saved)
    formula = getattr(cell.value, "text", cell.value)
    return f"{formula} (no saved value)" if saved is None else f"{formula} (saved value: {saved})"


def _word_lines(path: Path) -> Iterator[str]:
    from docx import Document
    from docx.table import Table

    for block in Document(str(path)).iter_inner_content():
        if isinstance(block, Table):
            yield from ("\t".join(cell.text for cell in row.cells) for row in block.rows)
        else:
            yield block.text


def _pdf_lines(path: Path) -> Iterator[str]:
    from pypdf import PdfReader

    return (page.extract_text() for page in PdfReader(path).pages)


READERS: dict[str, tuple[str, Callable[[Path], Iterator[str]]]] = {
    ".xlsx": ("openpyxl", _workbook_lines),
    ".xlsm": ("openpyxl", _workbook_lines),
    ".docx": ("docx", _word_lines),
    ".pdf": ("pypdf", _pdf_lines),
}
"""By suffix: the library that it needs, and its reader."""


def _print_start(path: Path, characters: int) -> None:
    _, read = READERS[path.suffix.lower()]
    text = ""
    for line in read(path):
        text = f"{text}\n{line}" if text else line
        if len(text) >= characters:
            break
    print(json.dumps(text[:characters]))


if __name__ == "__main__":
    _print_start(Path(sys.argv[1]), int(sys.argv[2]))
