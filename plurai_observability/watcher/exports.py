"""Keeps a trial's traces from the vendors' platforms, however the agent has switched tracing on.

An SDK's uploads are known by their paths, and are answered here as if they had been stored. Other
requests still go out, since an agent may load its prompts from the same platform.
"""

import re
from collections.abc import Mapping

from plurai_observability.watcher.calls import CannedAnswer

_UPLOADS = re.compile(
    r"""(
        /v1/traces/ingest                                      # OpenAI Agents
      | /runs/(multipart|batch)                                # LangSmith
      | /api/public/(ingestion|scores|media)                   # Langfuse
      | /logs3(/overflow)? | /v1/project_logs/[^/]+/(insert|feedback)  # Braintrust
      | /v1/(span|trace|session|document)_(annotations|notes) | /v1/projects/[^/]+/spans  # Phoenix
      | /mlflow/traces(/[^/]+(/tags|/assessments(/[^/]+)?)?)?  # MLflow
      | /v1/private/(spans|traces)/batch                       # Opik
      | /call/upsert_batch | /calls/complete                   # Weave
    )/?$""",
    re.VERBOSE,
)
# An agent's own API may well have these paths, so the request must also say who sends it.
_SHARED_PATHS = re.compile(r"/(v1/(traces|logs|metrics)|runs(/[0-9a-f-]{36})?|feedback)$")
_SENDERS = re.compile(r"langsmith|otel|opentelemetry|protobuf", re.IGNORECASE)
# Phoenix's and MLflow's clients read these answers, and an error would count against the agent.
_ANSWERS = {
    "_annotations": b'{"data": [{"id": ""}]}',
    "_notes": b'{"data": {"id": ""}}',
    "/assessments": b'{"assessment": {"assessment_id": "a", "trace_id": "t", '
    b'"source": {"source_type": "CODE"}, "feedback": {"value": true}}}',
}

_holding_back = False


def hold_back_uploads() -> None:
    global _holding_back
    _holding_back = True


def held_back(method: str, path: str, headers: Mapping[str, str]) -> CannedAnswer | None:
    if not _holding_back or method.upper() not in ("POST", "PATCH"):
        return None
    if not _UPLOADS.search(path):
        says = [v for name, v in headers.items() if name.lower() in ("user-agent", "content-type")]
        if not (_SHARED_PATHS.search(path) and _SENDERS.search(str(says))):
            return None
    body = next((answer for part, answer in _ANSWERS.items() if part in path), b"{}")
    return CannedAnswer(200, {"content-type": "application/json"}, body)
