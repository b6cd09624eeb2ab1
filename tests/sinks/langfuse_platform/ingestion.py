"""What Langfuse makes of an OTLP span."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

TYPES = {"agent", "span", "chain", "generation", "tool", "event", "evaluator", "guardrail"}
ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")
_KNOWN = re.compile(
    r"langfuse\.(environment|release|version|trace\.(name|tags|metadata\..+)"
    r"|observation\.(type|input|output|level|status_message|usage_details|cost_details"
    r"|model\.(name|parameters)|metadata\..+)"
    r"|experiment\.(id|name|description|metadata|dataset\.id"
    r"|item\.(id|root_observation_id|expected_output|metadata|version)))|session\.id|user\.id"
)
_LINK = {"id", "name", "dataset.id", "item.id", "item.root_observation_id"}


@dataclass
class Observation:
    row: dict
    """Every field that the API can give."""
    trace_metadata: dict
    experiment: dict
    """The attributes under `langfuse.experiment.`."""
    start: float
    end: float
    visible_at: float


def iso(seconds):
    """To the millisecond, as the server keeps times."""
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def problems(span):
    """What the server would drop or misread without a word."""
    given = span.attributes
    found = [f"unknown attribute {name}" for name in given if not _KNOWN.fullmatch(name)]
    if given.get("langfuse.observation.type") not in TYPES:
        found.append("no valid observation type")
    if not ENVIRONMENT.fullmatch(given.get("langfuse.environment", "")):
        found.append("no valid environment")
    if not 0 < len(given.get("session.id", "")) <= 200:
        found.append("no valid session id")
    if (link := _under(given, "langfuse.experiment.")) and _LINK - link.keys():
        found.append(f"the experiment link lacks {_LINK - link.keys()}")
    usage = json.loads(given.get("langfuse.observation.usage_details", "{}"))
    if not all(type(count) is int and count >= 0 for count in usage.values()):
        found.append(f"bad usage {usage}")
    return [f"span {span.name}: {problem}" for problem in found]


def observe(span, project_id, visible_at):
    given = span.attributes
    own = _under(given, "langfuse.observation.")
    usage, cost = (json.loads(own.get(f"{kind}_details", "{}")) for kind in ("usage", "cost"))
    row = {
        "id": span.id,
        "traceId": span.trace_id,
        "startTime": iso(span.start),
        "endTime": iso(span.end),
        "projectId": project_id,
        "parentObservationId": span.parent_id,
        "type": own["type"].upper(),
        "name": span.name,
        "level": own.get("level", "DEFAULT" if span.error is None else "ERROR"),
        "statusMessage": own.get("status_message", span.error),
        "version": given.get("langfuse.version"),
        "environment": given["langfuse.environment"],
        "sessionId": given["session.id"],
        "userId": given.get("user.id"),
        "input": own.get("input"),
        "output": own.get("output"),
        "metadata": _under(own, "metadata."),
        "model": own.get("model.name"),
        "usageDetails": usage and usage | {"total": sum(usage.values())},
        "costDetails": cost,
        "tags": given.get("langfuse.trace.tags", []),
        "release": given.get("langfuse.release"),
        "traceName": given.get("langfuse.trace.name"),
    }
    return Observation(
        row=row,
        trace_metadata=_under(given, "langfuse.trace.metadata."),
        experiment=_under(given, "langfuse.experiment."),
        start=span.start,
        end=span.end,
        visible_at=visible_at,
    )


_GROUPS = {
    "core": ("id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type"),
    "basic": ("name", "level", "statusMessage", "version", "environment", "sessionId", "userId"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "model": ("model",),
    "usage": ("usageDetails", "costDetails"),
    "trace_context": ("tags", "release", "traceName"),
    "time": (),
    "prompt": (),
    "metrics": (),
}
_NO_PRICES = dict.fromkeys(("modelId", "inputPrice", "outputPrice", "totalPrice"))


def as_v4(observation, groups, expanded):
    """Only the groups of fields that were asked for, with long metadata cut."""
    row = {name: observation.row[name] for group in ("core", *groups) for name in _GROUPS[group]}
    if "metadata" in row:
        row["metadata"] = {
            key: value[:200] if isinstance(value, str) and key not in expanded else value
            for key, value in row["metadata"].items()
        }
    return row | _NO_PRICES


def as_v3(observation):
    """With input and output parsed."""
    row = dict(observation.row)
    for name in ("projectId", "sessionId", "userId", *_GROUPS["trace_context"]):
        del row[name]
    for name in _GROUPS["io"]:
        with suppress(TypeError, ValueError):
            row[name] = json.loads(row[name])
    return row


def _under(values, prefix):
    return {name[len(prefix) :]: v for name, v in values.items() if name.startswith(prefix)}
