"""Phoenix's client, and the few requests that it has no call for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from phoenix.client import Client

from plurai_observability.bridge import HttpClient, Score, SendError, httpx_client

Json = dict[str, Any]
_OLDEST_SERVER = 15
_LARGEST_PAGE = 1000


class PhoenixApi:
    def __init__(self, http: HttpClient, url: str, headers: Mapping[str, str]) -> None:
        self._http, self._url, self._headers = http, url, headers
        # With a connection of ours, the client reads neither the environment nor .env.phoenix.
        self.client = Client(http_client=httpx_client(http, base_url=url, headers=headers))
        self._is_recent = False

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        url = f"{self._url}/{path}"
        return self._http.json(method, url, json=body, params=query, headers=self._headers)

    def rows(self, path: str, **query: Any) -> Iterator[Json]:
        """Every page of a listing."""
        query.setdefault("limit", _LARGEST_PAGE)
        while True:
            page = self.call("GET", path, **query)
            yield from page["data"]
            if not (cursor := page.get("next_cursor")):
                return
            query["cursor"] = cursor

    def require_a_recent_server(self) -> None:
        """Older ones drop the ids of examples, or cannot read spans back by trace."""
        if not self._is_recent:
            url = f"{self._url}/arize_phoenix_version"
            version = self._http.request("GET", url, headers=self._headers).text.strip()
            major = version.partition(".")[0]
            if major.isdecimal() and int(major) < _OLDEST_SERVER:
                reason = f"the server is Phoenix {version}. Upgrade it to {_OLDEST_SERVER} or later"
                raise SendError(reason, "refused")
            self._is_recent = True

    def project_id(self, name: str) -> str | None:
        """Routes take it in place of the name, which may hold characters that a path cannot."""
        projects = self.rows("v1/projects", name_contains=name, include_experiment_projects=True)
        return next((each["id"] for each in projects if each["name"] == name), None)

    def dataset_id(self, name: str) -> str | None:
        return next((each["id"] for each in self.rows("v1/datasets", name=name, limit=1)), None)

    def examples(self, dataset_id: str, **version: str) -> list[Json]:
        found = self.call("GET", f"v1/datasets/{dataset_id}/examples", None, **version)
        return list(found["data"]["examples"])

    def spans(self, project: str, trace_ids: Sequence[str]) -> list[Json]:
        project_id = self.project_id(project)
        return self.spans_in(project_id, trace_ids) if project_id else []

    def spans_in(self, project_id: str, trace_ids: Sequence[str]) -> list[Json]:
        self.require_a_recent_server()
        # Spans with whole prompts are large, and an answer's size is limited.
        return list(self.rows(f"v1/projects/{project_id}/spans", trace_id=trace_ids, limit=200))


def score_fields(score: Score) -> Json:
    """As an annotation and an evaluation both take them."""
    fields = {"score": score.value, "label": score.label, "explanation": score.comment or None}
    return {name: value for name, value in fields.items() if value is not None}
