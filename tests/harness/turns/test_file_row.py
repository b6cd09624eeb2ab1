import hashlib
import io
import os
import sys
import zipfile
from pathlib import Path

import docx
import openpyxl
import pytest

import plurai
from plurai_observability.harness.helpers import file_rows

PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R
/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>>> endobj
4 0 obj <</Length 32>> stream
BT /F 9 Tf (Total due: 40) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
startxref
0
%%EOF"""


def row_of(name, data=None, **options):
    if data is not None:
        Path(name).write_bytes(data)
    return plurai.file_row(name, entity_type="output_file", **options)


def test_a_produced_file_has_its_identity_and_a_preview():
    data = "\ufeffcity,total\r\nZürich,40\r\n".encode()
    assert row_of("report.csv", data) == {
        "_entity_type": "output_file",
        "name": "report.csv",
        "suffix": ".csv",
        "size_bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "text_preview": "city,total\nZürich,40\n",
    }


def test_a_handed_file_has_a_content_type_in_place_of_a_preview():
    row = row_of("bill.pdf", PDF, preview=False)
    assert (row["content_type"], "text_preview" in row) == ("application/pdf", False)
    assert row_of("blob", b"", preview=False)["content_type"] == "application/octet-stream"


@pytest.mark.parametrize(("length", "cut"), [(4000, False), (4001, True)])
def test_a_preview_holds_4000_characters_and_says_when_it_was_cut(length, cut):
    row = row_of("long.txt", "é".encode() * length)
    assert (row["text_preview"], "_preview_truncated" in row) == ("é" * 4000, cut)


def test_formulas_show_their_text_and_saved_value_and_are_not_calculated():
    workbook, written = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append([1, None, 2, "=A1+C1", "=A1*9"])
    workbook.create_sheet("Notes")["A3"] = "late"
    workbook.save(written)
    with zipfile.ZipFile(written) as source, zipfile.ZipFile("sums.XLSX", "w") as target:
        for name in source.namelist():
            before, found, after = source.read(name).partition(b"<f>A1+C1</f>")
            stale = b"<v>77</v>" + after[after.index(b"</c>") :] if found else b""
            target.writestr(name, before + found + stale)
    assert row_of("sums.XLSX")["text_preview"] == (
        "[Sheet]\n1\t\t2\t=A1+C1 (saved value: 77)\t=A1*9 (no saved value)\n[Notes]\nlate"
    )


def test_a_word_document_shows_paragraphs_and_tables_in_order():
    document = docx.Document()
    document.add_paragraph("Dear Zoë")
    left, right = document.add_table(1, 2).rows[0].cells
    left.text, right.text = "Total", "40"
    document.add_paragraph("x" * 5000)
    document.save("letter.docx")
    row = row_of("letter.docx")
    assert row["text_preview"] == "Dear Zoë\nTotal\t40\n".ljust(4000, "x")
    assert row["_preview_truncated"] is True


def test_a_pdf_shows_its_text():
    assert row_of("-bill.pdf", PDF)["text_preview"] == "Total due: 40"


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("MAX_PREVIEWED_BYTES", 9, "too large"),
        ("MAX_HASHED_BYTES", 9, "too large"),
        ("MAX_UNPACKED_BYTES", 9, "bytes unpacked"),
        ("TIMEOUT_SECONDS", 0, "too slow"),
    ],
)
def test_a_file_beyond_a_limit_is_unreadable_with_the_reason(monkeypatch, limit, value, reason):
    monkeypatch.setattr(file_rows, limit, value)
    openpyxl.Workbook().save("big.xlsx")
    row = row_of("big.xlsx")
    assert reason in row["_unreadable"]
    assert (row["size_bytes"], "text_preview" in row) == (os.path.getsize("big.xlsx"), False)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("broken.pdf", b"plain words", "not a readable .pdf file"),
        ("photo.png", b"\x89PNG\r\n", "not UTF-8 text"),
        ("missing.txt", None, "No such file"),
        (".", None, "not a regular file"),
    ],
)
def test_what_cannot_be_read_says_why(name, data, reason):
    assert reason in row_of(name, data)["_unreadable"]


def test_a_missing_library_is_the_harnesss_fault(monkeypatch):
    file_row = plurai.file_row
    Path("bill.pdf").write_bytes(PDF)
    with monkeypatch.context() as patch, pytest.raises(plurai.HarnessFault, match=r"\[files\]"):
        patch.setattr(sys, "path", [])
        file_row("bill.pdf", entity_type="output_file")
