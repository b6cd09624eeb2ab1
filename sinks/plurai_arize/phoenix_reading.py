"""Reads traces, annotations and datasets back from Phoenix."""

from collections.abc import Sequence
from datetime import UTC, datetime

from plurai_arize.openinference import tagged_traces
from plurai_arize.phoenix_api import Json, PhoenixApi
from plurai_observability.bridge import DatasetRow, Review

# No REST route finds a trace without being told its project.
_PROJECT_OF_TRACE = "query ($id: String!) { trace: getTraceByOtelId(traceId: $id) { projectId } }"
_SPANS_PER_LISTING = 100


def fetch_trace(api: PhoenixApi, project: str, trace_id: str) -> list[Json]:
    return _locate(api, project, trace_id)[1]


def search_traces(
    api: PhoenixApi, project: str, since: float | None, tags: Sequence[str], limit: int
) -> list[str]:
    """Phoenix cannot filter by tag, and an application may put its tags on any span."""
    if not (project_id := api.project_id(project)):
        return []
    api.require_a_recent_server()
    query: Json = {"sort": "start_time", "order": "desc", "limit": _SPANS_PER_LISTING}
    if since is not None:
        query["start_time"] = datetime.fromtimestamp(since, UTC).isoformat()
    if not tags:
        query["parent_id"] = "null"
    return tagged_traces(api.rows(f"v1/projects/{project_id}/spans", **query), tags, limit)


def fetch_reviews(api: PhoenixApi, project: str, trace_id: str) -> list[Review]:
    project_id, spans = _locate(api, project, trace_id)
    if not spans:
        return []
    path, span_ids = f"v1/projects/{project_id}", [span["context"]["span_id"] for span in spans]
    found = list(api.rows(f"{path}/trace_annotations", trace_ids=trace_id))
    for first in range(0, len(span_ids), _SPANS_PER_LISTING):
        some = span_ids[first : first + _SPANS_PER_LISTING]
        found += api.rows(f"{path}/span_annotations", span_ids=some)
    return [
        Review.of(
            "comment" if each["name"] == "note" else each["name"],
            result.get("score"),
            result.get("label"),
            comment=result.get("explanation"),
            span_id=each.get("span_id"),
            by_human=each["annotator_kind"] == "HUMAN",
        )
        for each in found
        for result in [each.get("result") or {}]
    ]


def fetch_dataset(api: PhoenixApi, name: str) -> list[DatasetRow] | None:
    if not (dataset_id := api.dataset_id(name)):
        return None
    api.require_a_recent_server()
    return [
        DatasetRow.of(each["id"], each["input"], each["output"], each["metadata"])
        for each in api.examples(dataset_id)
    ]


def _locate(api: PhoenixApi, project: str, trace_id: str) -> tuple[str | None, list[Json]]:
    """The id of the project that has the trace, which may be an experiment's, and its spans."""
    if not trace_id.strip():
        return None, []
    project_id = api.project_id(project)
    if project_id and (spans := api.spans_in(project_id, [trace_id])):
        return project_id, spans
    question = {"query": _PROJECT_OF_TRACE, "variables": {"id": trace_id}}
    if not (trace := (api.call("POST", "graphql", question).get("data") or {}).get("trace")):
        return None, []
    return trace["projectId"], api.spans_in(trace["projectId"], [trace_id])
