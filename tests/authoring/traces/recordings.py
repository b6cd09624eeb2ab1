"""Small exports, written from each format's rules, and a way to convert them in this process."""

import json
from pathlib import Path

from plurai_observability.authoring.set_file import NewSet
from plurai_observability.authoring.traces.importing import import_traces
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.loading import load_bench

ORDER = {"id": "o1", "status": "shipped"}
SYSTEM = {"role": "system", "content": "You work at a shop."}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def calling(tool, call_id="c1", /, **args):
    function = {"name": tool, "arguments": json.dumps(args)}
    return assistant("") | {
        "tool_calls": [{"id": call_id, "type": "function", "function": function}]
    }


def result(value, call_id="c1"):
    content = value if isinstance(value, str) else json.dumps(value)
    return {"role": "tool", "tool_call_id": call_id, "content": content}


FIRST_TURN = [
    user("Where is o1?"),
    calling("get_order", order_id="o1"),
    result(ORDER),
    assistant("It has shipped."),
]
SECOND_TURN = [
    user("Refund it."),
    calling("refund", "c2", order_id="o1"),
    result("done", "c2"),
    assistant("Refunded."),
]
TWO_TURNS = {
    "resume_seed": FIRST_TURN,
    "user": {"script": ["Refund it."]},
    "evals": [
        {"name": "called refund", "tool_called": "refund"},
        {"name": "replied", "reply_matches": r"\S"},
    ],
    "mock_answers": [
        {"tool": "refund", "args": {"order_id": "o1"}, "result": "done"},
        {"tool": "get_order", "args": {"order_id": "o1"}, "result": ORDER},
    ],
}


def row(name, kind, input=None, output=None, *, parent="root", trace="t1", at=0, **more):
    """A Braintrust row: the plainest form of a span."""
    return {
        "id": f"{trace}-{name}",
        "span_id": name,
        "root_span_id": trace,
        "span_parents": None if name == "root" else [parent],
        "span_attributes": {"name": name, "type": kind},
        "metrics": {"start": 1772355600 + at},
        "input": input,
        "output": output,
        **more,
    }


def model_row(messages, **options):
    """The call that wrote the last of these messages."""
    name = options.pop("name", "chat")
    return row(name, "llm", [SYSTEM, *messages[:-1]], [{"message": messages[-1]}], **options)


def save(data, name="export.json"):
    path = Path(name)
    path.write_text(json.dumps(data), encoding="utf-8")
    return path


def convert_files(*files, trace_ids=(), turn=None, name="new.yaml"):
    """The scenarios as a bench loads them, and the notes."""
    bench = next(p for n in range(1000) if not (p := Path(f"bench{n}")).exists())
    out = NewSet(bench / "scenarios" / name)
    conversions = import_traces(files, trace_ids, out, turn, Settings())
    scenarios = list(load_bench(bench).sets["new"].scenarios.values())
    assert scenarios == [made.scenario for made in conversions if made.scenario]
    return scenarios, [note for made in conversions for note in made.notes]


def convert(data, **options):
    (scenario,), _ = convert_files(save(data), **options)
    return scenario


def content_of(scenario):
    return {key: value for key, value in scenario.items() if key not in ("id", "tags", "now")}
