"""Writes datasets and scores: through the SDK where it has the calls, or else over plain HTTP."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from plurai_langfuse.rest import Json, Rest
from plurai_observability.bridge import Item, SendError, httpx_client

FIRST_SDK_WITH_THE_CALLS = "5.3"


class Project(NamedTuple):
    id: str
    name: str


class HttpWriter:
    """For an earlier SDK, and for a v3 server, which lacks fields that the SDK requires."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest

    def project(self) -> Project:
        """The one that the keys belong to."""
        project = self._rest.get("projects")["data"][0]
        return Project(project["id"], project["name"])

    def upsert_dataset(self, name: str) -> str:
        """Returns its id. A description or a schema that someone gave it stays."""
        return str(self._rest.post("v2/datasets", {"name": name})["id"])

    def upsert_item(self, dataset: str, item: Item) -> str | None:
        """Returns the item's new version, if the server keeps versions."""
        body = {
            "datasetName": dataset,
            "id": item.id,
            "input": item.input,
            "expectedOutput": item.expected,
            "metadata": item.metadata,
            "status": "ACTIVE",
        }
        version: str | None = self._rest.post("dataset-items", body).get("version")
        return version

    def post_scores(self, batch: Sequence[Json]) -> None:
        answer = self._rest.post("scores", batch)
        _refuse(answer.get("rejected"), [error["message"] for error in answer.get("errors", ())])


class SdkWriter(HttpWriter):
    def __init__(self, rest: Rest) -> None:
        from langfuse.api import LangfuseAPI

        super().__init__(rest)
        # Not `Langfuse()`, which takes the global tracer provider and starts threads.
        self._api = LangfuseAPI(
            base_url=rest.endpoint, headers=rest.headers, httpx_client=httpx_client(rest.http)
        )

    def project(self) -> Project:
        project = self._api.projects.get().data[0]
        return Project(project.id, project.name)

    def upsert_dataset(self, name: str) -> str:
        return str(self._api.datasets.create(name=name).id)

    def upsert_item(self, dataset: str, item: Item) -> str | None:
        from langfuse.api import DatasetStatus

        version = self._api.dataset_items.create(
            dataset_name=dataset,
            id=item.id,
            input=item.input,
            expected_output=item.expected,
            metadata=item.metadata,
            status=DatasetStatus.ACTIVE,
        ).version
        if version is None:
            return None
        return str(version.isoformat(timespec="milliseconds").replace("+00:00", "Z"))

    def post_scores(self, batch: Sequence[Json]) -> None:
        from langfuse.api import CreateScoreBatchResults, CreateScoresRequest

        # The SDK inspects the types of each score in a list, at many times the cost of
        # sending it. It passes a tuple through.
        answer = self._api.scores.create(request=cast(CreateScoresRequest, tuple(batch)))
        if isinstance(answer, CreateScoreBatchResults):
            _refuse(answer.rejected, [error.message for error in answer.errors])


def _refuse(rejected: int | None, messages: list[str]) -> None:
    if rejected:
        why = "; ".join(dict.fromkeys(messages))
        raise SendError(f"the server refused {rejected} scores: {why}", "refused")
