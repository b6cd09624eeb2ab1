"""The LangSmith sink's settings."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import SecretStr, field_validator

from plurai_observability.bridge import SinkConfig

_CLOUD_API, _CLOUD_PAGES = "api.smith.langchain.com", "smith.langchain.com"


class LangSmithSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "LANGSMITH"
    endpoint: str = f"https://{_CLOUD_API}"
    api_key: SecretStr
    workspace_id: str | None = None
    """Needed with a key that belongs to the whole organization."""
    extend_retention: bool = True
    """False keeps scores from moving traces to the dearer tier, at one request for each score."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        return {
            field: [f"LANGSMITH_{field.upper()}", f"LANGCHAIN_{field.upper()}"]
            for field in ("endpoint", "api_key", "workspace_id")
        }

    def identity(self) -> dict[str, Any]:
        return {key: v for key, v in super().identity().items() if key != "extend_retention"}

    @field_validator("workspace_id")
    @classmethod
    def _check_workspace(cls, workspace_id: str | None) -> str | None:
        try:
            return workspace_id and str(UUID(workspace_id))
        except ValueError:
            raise ValueError("must be the workspace's id, a UUID, and not its name") from None


def web_url(endpoint: str) -> str:
    """Where the pages of the installation behind `endpoint` are."""
    url = urlsplit(endpoint)
    if url.netloc.endswith(_CLOUD_API):
        return f"{url.scheme}://{url.netloc.removesuffix(_CLOUD_API)}{_CLOUD_PAGES}"
    return url._replace(path=url.path.removesuffix("/v1").removesuffix("/api")).geturl()
