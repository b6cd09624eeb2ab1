"""Requests to a model's provider that are not read as calls, such as those for embeddings.

They are known so that `--cache` can replay them, and so that an outage is not blamed on the agent.
"""

import re
from collections.abc import Iterable

from plurai_observability.util.json import to_text
from plurai_observability.wire.base import Answer, Json, Request, WireFormat
from plurai_observability.wire.framing import is_stream

_PATHS = re.compile(
    r"""(
        /embeddings | /(api|v[12])/embed | /v[12]/rerank | /v1/completions | /v1/moderations
      | /images/(generations|edits) | /audio/(speech|transcriptions|translations)
      | /responses/(resp_[^/]+(/cancel)? | compact | input_tokens) | /messages/count_tokens
      | (:|%3A)(embedContent|batchEmbedContents|countTokens) | /publishers/.+(:|%3A)predict
      | /model/.+/invoke(-with-response-stream)?
    )/?$""",
    re.VERBOSE,
)


def is_other_request(path: str) -> bool:
    return _PATHS.search(path.partition("?")[0]) is not None


def counts_tokens(path: str) -> bool:
    """Frameworks ask this when they see fit, and do without the answer."""
    return path.partition("?")[0].rstrip("/").endswith(("_tokens", "Tokens"))


class Format(WireFormat):
    call_markers = ()

    def read_answer(self, status: int, content_type: str, body: bytes) -> Answer:
        """A stream's events are decoded, so that a secret in a binary one is noticed."""
        if not 200 <= status < 300 or is_stream(content_type, body):
            return super().read_answer(status, content_type, body)
        return Answer()

    def _request(self, path: str, body: Json) -> Request:
        return Request(model=body.get("model"), stream=bool(body.get("stream")), items=[])

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        return {"role": "assistant", "content": to_text(list(events))}, True

    def _tools_called(self, response: Json) -> Iterable[object]:
        return ()

    def _error_body(self, status: int, message: str) -> Json:
        return {"message": message}


OTHER = Format("other", "")
