"""Secrets that were cut short or escaped before the redactor saw them."""

import json
from pathlib import Path
from urllib.parse import quote

import pydantic
import pytest

from plurai_observability.records.events import FaultEvent
from plurai_observability.records.redaction import Redactor
from tests.sinks.fake_collector import FakeCollector
from tests.support.benches import run_bench, scenario, write_bench

KEY = "sk-QWERTYuiopASDFGHjklZXCVBNm0123456789qaz+WSX/edc=RFVtgbYHN"
CARD = "4111 2222 3333 4444"
FILLER = "so " * 70


def stored(redactor, message):
    return json.loads(redactor.json(FaultEvent(owner="agent", message=message)))["message"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f'got "{KEY[:30]}…', 'got "[redacted]…'),
        (f'got "…{KEY[30:]} too"', 'got "…[redacted] too"'),
        (f"…{KEY[10:40]}…", "…[redacted]…"),
        (FILLER + KEY[:20], FILLER + "[redacted]"),
        (KEY[20:] + FILLER, "[redacted]" + FILLER),
        (f"404 for /?key={quote(KEY, safe='')}&n=1", "404 for /?key=[redacted]&n=1"),
    ],
    ids=["start", "end", "middle", "unmarked start", "unmarked end", "in a URL"],
)
def test_a_part_of_a_key_is_redacted(message, expected):
    assert stored(Redactor([KEY]), message) == expected


def test_a_key_that_pydantic_shortened_is_redacted():
    with pytest.raises(pydantic.ValidationError) as raised:
        pydantic.TypeAdapter(int).validate_python(KEY)
    assert "input_value='[redacted]...[redacted]'" in stored(Redactor([KEY]), str(raised.value))


@pytest.mark.parametrize(
    "message", ["order_status", "order_status_cache is cold", "the status_cache…", "an order…"]
)
def test_words_that_a_secret_happens_to_hold_stay(message):
    assert stored(Redactor(["order_status_cache_v2"]), message) == message


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_a_pattern_matches_inside_json_text_which_stays_json(layers):
    value = {"note": f'card:\n{CARD}, of "José García"'}
    for _ in range(layers):
        value = json.dumps(value)
    value = Redactor(patterns=[r"\b\d{4}( \d{4}){3}\b", "José García"]).text(value)
    for _ in range(layers):
        value = json.loads(value)
    assert value == {"note": 'card:\n[redacted], of "[redacted]"'}


def test_a_comment_that_cuts_a_key_or_a_match_in_half_leaks_neither():
    harness = "def invoke_agent(payload): return payload['messages'][0]['content']"
    evals = [{"name": "polite", "reply_contains": "please"}]
    replies = {"key": "a " * 65 + KEY, "card": "a " * 72 + CARD}
    scenarios = [scenario(name, [reply], evals) for name, reply in replies.items()]
    bench = write_bench("bench", harness, scenarios, config={"redact": [r"\d{4}( \d{4}){3}"]})
    with FakeCollector() as collector:
        run = run_bench(bench, env=collector.environment() | {"SHOP_KEY": KEY})
    comments = [score.comment for score in collector.scores() if score.name == "polite"]
    assert [comment.endswith("a [redacted]…") for comment in comments] == [True, True]
    files = [path.read_bytes() for path in Path(run.folder).rglob("*") if path.is_file()]
    everything = b"".join([run.output.encode(), *files, *(r.body for r in collector.requests)])
    assert b"QWERTY" not in everything and b"4111 2222" not in everything
