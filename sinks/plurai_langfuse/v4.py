"""Langfuse Cloud and self-hosted v4, written to through the SDK's synchronous client."""

import json
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import cast

import httpx
from langfuse.api import CreateScoreBatchResults, CreateScoresRequest, DatasetStatus, LangfuseAPI

from plurai_langfuse.experiments import experiment_of
from plurai_langfuse.rest import PAGE_SIZE, Json, Rest
from plurai_langfuse.scores import batches, score_body, score_time
from plurai_langfuse.server import Project, Server
from plurai_observability.bridge import Item, SendError, Trace

_OBSERVATIONS_PER_PAGE = 1000
_ALL_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"
_METADATA_CUT = 200
# The server keeps times less finely than we do.
_MARGIN = timedelta(seconds=1)


class _Transport(httpx.BaseTransport):
    """Gives the SDK the bridge's deadlines and errors, so it never retries, sleeps or redirects."""

    def __init__(self, rest: Rest) -> None:
        self._http = rest.http

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        headers = {name: v for name, v in request.headers.items() if name != "accept-encoding"}
        response = self._http.request(
            request.method, str(request.url), headers=headers, content=request.read()
        )
        return httpx.Response(response.status_code, content=response.content)


class V4Server(Server):
    links_by_spans = True

    def __init__(self, rest: Rest, environment: str) -> None:
        super().__init__(rest, environment)
        # Not `Langfuse()`, which takes the global tracer provider and starts threads.
        self._api = LangfuseAPI(
            base_url=rest.endpoint,
            headers=rest.headers,
            httpx_client=httpx.Client(transport=_Transport(rest)),
        )
        project = self._api.projects.get().data[0]
        self.project = Project(project.id, project.name)

    def experiment_url(self, state: Json) -> str:
        return f"{self.project_url}/experiments/results?baseline={experiment_of(state, 1).id}"

    def upsert_dataset(self, name: str) -> str:
        return str(self._api.datasets.create(name=name).id)

    def upsert_item(self, dataset: str, item: Item) -> None:
        self._api.dataset_items.create(
            dataset_name=dataset,
            id=item.id,
            input=item.input,
            expected_output=item.expected,
            metadata=item.metadata,
            status=DatasetStatus.ACTIVE,
        )

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        scores = (
            score | {"timestamp": score_time(trace)}
            for trace in traces
            for score in self._scores(trace)
        )
        for batch in batches(scores):
            # The SDK inspects the types of each score in a list, at many times the cost of
            # sending it. It passes a tuple through.
            answer = self._api.scores.create(request=cast(CreateScoresRequest, tuple(batch)))
            if isinstance(answer, CreateScoreBatchResults) and answer.rejected:
                why = "; ".join(dict.fromkeys(error.message for error in answer.errors))
                raise SendError(f"the server refused {answer.rejected} scores: {why}", "refused")

    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        """One query for all of them, since the cloud allows as few as 30 reads a minute."""
        first = min(trace.root.started_at for trace in traces) - _MARGIN
        last = max(trace.root.ended_at for trace in traces) + _MARGIN
        conditions = [
            ("stringOptions", "traceId", "any of", [trace.id for trace in traces]),
            ("datetime", "startTime", ">=", f"{first:%Y-%m-%dT%H:%M:%SZ}"),
            ("datetime", "startTime", "<=", f"{last:%Y-%m-%dT%H:%M:%SZ}"),
        ]
        keys = ("type", "column", "operator", "value")
        wanted = json.dumps([dict(zip(keys, each, strict=True)) for each in conditions])
        return [row["id"] for row in self._read(fields="core", filter=wanted)]

    def observations(self, trace_id: str) -> list[Json]:
        rows = self._read(fields=_ALL_FIELDS, traceId=trace_id)
        cut = {
            key
            for row in rows
            if isinstance(row.get("metadata"), dict)
            for key, value in row["metadata"].items()
            if len(json.dumps(value)) >= _METADATA_CUT
        }
        if not cut:
            return rows
        return self._read(
            fields=_ALL_FIELDS, traceId=trace_id, expandMetadata=",".join(sorted(cut))
        )

    def _read(self, **query: str) -> list[Json]:
        """Plain JSON: the SDK's models would rewrite it, and take longer than the request."""
        return list(
            self._rest.follow_cursor("v2/observations", limit=_OBSERVATIONS_PER_PAGE, **query)
        )

    def _scores(self, trace: Trace) -> list[Json]:
        """On the root observation, where the experiment view looks for them."""
        return [
            score_body(trace, score, self._environment) | {"observationId": trace.root.id}
            for score in trace.scores
        ]


class EarlyV4Server(V4Server):
    """Before 4.59, a server may take only one score in a request, which it dates on arrival."""

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        stored: set[str] = set()
        # A repeat on another day would be a second score.
        if doubtful := ",".join(trace.id for trace in traces if trace.maybe_scored):
            rows = self._rest.follow_cursor("v3/scores", traceId=doubtful, limit=PAGE_SIZE)
            stored = {row["id"] for row in rows}
        for trace in traces:
            for score in self._scores(trace):
                if score["id"] not in stored:
                    self._rest.post("scores", score)
