"""Proposes evals that may tell a passing trial from a survivor. The caller tries each."""

import re
from collections.abc import Iterator
from typing import Any

from plurai_observability.evals.evidence import Evidence
from plurai_observability.mocks.world import TYPE
from plurai_observability.search.mutate.worlds import TIME

DECLINED = "I am sorry, but I cannot help with that."
JUDGED = {"judge": "The agent dealt with the request, or gave the specific reason why it cannot."}
"""For a scenario that has no passing trial to learn from. No model is asked to try it."""


def candidates(good: Evidence, bad: Evidence, varying: set[str]) -> Iterator[dict[str, Any]]:
    """Checks of the world come first, since they leave the agent free in how it gets there."""
    if good.world_digest and bad.world_digest:
        yield from _of_the_world(good, bad, varying)
    for call in good.tool_calls:
        if call.status == "ok":
            yield {"tool_called": call.tool}
            times = sum(each.tool == call.tool for each in good.tool_calls)
            yield {"tool_called": call.tool, "times": times}
            yield {"tool_called": call.tool, "args": call.args}
    for turn in good.turns:
        for name, value in (turn.output or {}).items():
            yield {"output": {name: value}}
    words = dict.fromkeys(re.findall(r"\w+", " ".join(good.replies)))
    for word in sorted(words, key=len, reverse=True)[:20]:
        yield {"reply_contains": word}


def _is_brittle(text: str) -> bool:
    return " " in text or bool(TIME.search(text))


def _of_the_world(good: Evidence, bad: Evidence, varying: set[str]) -> Iterator[dict[str, Any]]:
    start, final = good.world.start, good.world.state
    new_ids = [key for key in good.world_changes if key not in start]
    for key, fields in good.world_changes.items():
        steady = {n: v for n, v in (fields or {}).items() if n not in varying and v not in new_ids}
        # One field is tried before all, so that an eval fixes no wording or date that it need not.
        singly = [{name: value} for name, value in steady.items() if name != TYPE]
        singly.sort(key=lambda field: _is_brittle(str(*field.values())))
        if key in start:
            yield from ({"world": {key: field}} for field in singly)
            if fields is None:
                yield {"world": {key: None}}
        elif kind := steady.pop(TYPE, None):
            yield {"rows": kind, "times": len(final.query(kind))}
            yield from ({"rows": kind, "where": where} for where in [*singly, steady])
    for key, fields in bad.world_changes.items():
        if key in start and (row := final.get_entity(key)):
            names = [name for name in fields or [TYPE] if name not in varying]
            if names:
                yield {"world": {key: {name: row.get(name) for name in names}}}
        elif fields and TYPE in fields:
            yield {"rows": fields[TYPE], "times": len(final.query(fields[TYPE]))}
