"""Templates with `cases`, and the tables that fill them."""

import csv
import datetime
import io
import random

import openpyxl
import pytest

from tests.support.bench_files import load, refusal

TEMPLATE = """
    scenarios:
      - id: ask
        cases: {cases}
        user:
          script: ["{{{{question}}}}", "To {{{{ zip }}}}"]
"""
CASES = {
    "ask-a": ['Is it "late", then?', "To 007"],
    "ask-2": ["Née {{zip}};\nwhy", "To 1.50"],
}
ROWS = [["id", "question", "zip"], ["a", CASES["ask-a"][0], "007"], ["", CASES["ask-2"][0], "1.50"]]


def text_of(rows, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
    return stream.getvalue()


def workbook(*sheets, formats=()):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, number_format in dict(formats).items():
        sheet[cell].number_format = number_format
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def files(content, name="t.csv"):
    content = content.encode() if isinstance(content, str) else content
    return {"scenarios/s.yaml": TEMPLATE.format(cases=name), f"scenarios/{name}": content}


def scripts(bench):
    return {name: each["user"]["script"] for name, each in bench.sets["s"].scenarios.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", text_of(ROWS)),
        ("t.csv", "\ufeffsep=;\r\n" + text_of(ROWS, delimiter=";")),
        (
            "t.CSV",
            text_of([["Question", "", ""], ["Made on 1 May, 2026"], [], *ROWS, ["", "", ""]]),
        ),
        ("t.csv", text_of([[" ID", "Question ", "ZIP", ""], ROWS[1], [], ROWS[2]])),
        ("t.csv", text_of([*ROWS[:2], ROWS[0], ROWS[2]], lineterminator="\r\n")),
        ("t.tsv", text_of(ROWS, delimiter="\t")),
        ("t.txt", text_of(ROWS, delimiter="\t").encode("utf-16")),
        ("t.xlsx", workbook([["Notes"]], [["Title"], [], *ROWS])),
        (
            "t.xlsx",
            workbook(
                [ROWS[0], [*ROWS[1][:2], 7], [*ROWS[2][:2], 1.5]],
                formats={"C2": "000", "C3": "0.00"},
            ),
        ),
    ],
    ids=lambda value: "",
)
def test_a_table_gives_the_same_cases_however_it_was_saved(name, content):
    bench = load(files(content, name))
    assert (scripts(bench), bench.unread_files) == (CASES, [])


def test_inline_cells_are_text_as_typed():
    cases = "[{question: no, zip: 007}, {id: 9, question: null, zip: 1.50}]"
    bench = load({"scenarios/s.yaml": TEMPLATE.format(cases=cases)})
    assert scripts(bench) == {"ask-1": ["no", "To 007"], "ask-9": ["null", "To 1.50"]}


def test_a_workbooks_dates_and_flags_are_plain_text():
    rows = [ROWS[0][1:], [datetime.date(2026, 3, 1), 0.1 + 0.2], [True, 40.0]]
    assert list(scripts(load(files(workbook(rows), "t.xlsx"))).values()) == [
        ["2026-03-01", "To 0.3"],
        ["TRUE", "To 40"],
    ]


def test_any_cells_come_back_as_they_were_written():
    rng = random.Random(15)
    for _ in range(40):
        cells = ["x" + "".join(rng.choices(',;\t|"\n é', k=5)) for _ in range(6)]
        pairs = list(zip(cells[:3], cells[3:], strict=True))
        content = text_of([["question", "zip"], *pairs], delimiter=rng.choice(",;\t|"))
        assert list(scripts(load(files(content))).values()) == [[q, f"To {z}"] for q, z in pairs]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "question,post code\na,1", "no column 'zip'"),
        ("t.csv", "question,zip,zip\na,1,2", "two columns are named 'zip'"),
        ("t.csv", "question,zip\nHello, you,1", "line 2: the row has 3 cells"),
        ("t.csv", 'question,zip\n"a,1\nb,2', "line 2: the row cannot be read"),
        ("t.csv", "question,zip\né,1".encode("cp1252"), "choose CSV UTF-8"),
        ("t.csv", "question,zip\n", "has 0 rows"),
        ("t.csv", "question,zip\na,1\nTotal,", "line 3: the row seems to be a total"),
        ("t.csv", "id,question,zip\na,b,1\nExported today", "line 3: the row seems to be"),
        ("t.csv", "\n", "the table is empty"),
        ("t.csv", "id,question,zip\na,x,1\na,y,2", "duplicate id"),
        ("t.xls", "x", ".xlsx files"),
        ("t.xlsx", "x", "cannot be read as a workbook"),
        ("t.xlsx", workbook(ROWS, ROWS), "all have these columns"),
        ("t.xlsx", workbook([ROWS[0], ["a", "=1+1", "x"]]), "B2 has no stored result"),
    ],
    ids=lambda value: "",
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(name, content, cause):
    assert cause in refusal(files(content, name))


def test_a_cell_takes_the_type_that_its_place_needs():
    template = """
        scenarios:
          - id: t
            cases: [{order: o1, n: 2, paid: no, price: $4.50}]
            max_turns: "{{n}}"
            user: {script: [Hi]}
            agent_context: {text: "{{n}}", number: "{{n|number}}"}
            world:
              "{{order}}": {_entity_type: order, total: "{{n}}", paid: "{{paid}}", note: "{{n}}"}
            evals:
              - {name: a, tool_called: t, args: {n: "{{n}}", m: {$gt: "{{n}}"}}, times: "{{n}}"}
              - {name: b, reply_matches: "costs {{price}}$"}
          - {id: plain, user: {script: ["{{order}}"]}}
    """
    config = "world_state.entity_types: {order: {fields: {total: int, paid: bool}}}"
    bench = load({"scenarios/s.yaml": template, "plurai.config.yaml": config})
    filled, plain = bench.sets["s"].scenarios.values()
    assert (filled["max_turns"], filled["agent_context"]) == (2, {"text": "2", "number": 2})
    assert filled["world"] == {
        "o1": {"_entity_type": "order", "total": 2, "paid": False, "note": "2"}
    }
    assert filled["evals"] == [
        {
            "name": "a",
            "tool_called": "t",
            "args": {"n": {"$in": ["2", 2]}, "m": {"$gt": 2}},
            "times": 2,
        },
        {"name": "b", "reply_matches": r"costs \$4\.50$"},
    ]
    assert plain["user"]["script"] == ["{{order}}"]


def test_an_expected_cell_fits_with_or_without_the_space_around_it():
    template = """
        scenarios:
          - id: t
            cases: [{order: "o1 ", n: " 2"}]
            user: {script: [Hi]}
            evals: [{name: a, tool_not_called: t, args: {order: "{{order}}", n: {$gt: "{{n}}"}}}]
    """
    (filled,) = load({"scenarios/s.yaml": template}).sets["s"].scenarios.values()
    assert filled["evals"][0]["args"] == {"order": {"$in": ["o1 ", "o1"]}, "n": {"$gt": 2}}
